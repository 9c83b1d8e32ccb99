/* Whole paths, traced back through the beliefs that the forward sweep has stored. A state is chosen
 * by its belief times the link to the state after it: at random, or the best after a sweep that
 * maximised (Viterbi). */
#include <math.h>

#include "base/memory.h"
#include "infer/discrete/choice.h"
#include "infer/discrete/hmm/sweep.h"
#include "math/vector.h"

/* `weights` has room for a row. */
static size_t choose_state(const fg_hmm_sweep *sweep, const double *belief, const double *link,
                           double *weights, fg_random *random) {
    const fg_hmm *hmm = sweep->hmm;
    for (size_t i = 0; i < hmm->states; i++) {
        weights[i] = sweep->in_logs ? belief[i] + link[i] : belief[i] * link[i];
    }
    if (hmm->maximises) {
        return fg_heaviest(hmm->states, weights);
    }
    if (sweep->in_logs) {
        fg_exp_all(hmm->isa, hmm->states, weights, -fg_largest(hmm->isa, hmm->states, weights),
                   weights);
    }
    fg_accumulate(hmm->states, weights);
    return fg_state_at_share(hmm->states, weights, fg_random_uniform(random));
}

static void give_states(const fg_marginals *wanted, size_t element, const fg_paths *paths,
                        const uint32_t *states) {
    for (size_t draw = 0; element - wanted->first < wanted->count && draw < paths->count; draw++) {
        wanted->draws[draw * wanted->count + element - wanted->first] = states[draw];
    }
}

static uint32_t choose_leaf(const fg_piece_table *site, const double *numbers, fg_random *random) {
    const int leaf = site->piece->leaf;
    return (uint32_t)fg_random_outcome(random, site->piece->plate->form.ports[leaf].size, numbers,
                                       site->strides[leaf], site->in_logs);
}

/* Draws a leaf at one of its site's steps, unless it is known there. */
static void draw_leaf(const fg_hmm *hmm, const fg_piece_table *site, size_t step, fg_paths *paths) {
    const fg_piece *piece = site->piece;
    const size_t row = step - site->first;
    if (!isnan(*fg_row(fg_port_operand(piece->plate, piece->leaf)->values, row))) {
        return;
    }
    const double *table = fg_row(site->table, row) + fg_piece_offset_without_leaf(site, step);
    for (size_t draw = 0; draw < paths->count; draw++) {
        paths->leaves[draw] = choose_leaf(
            site, table + paths->states[draw] * site->strides[piece->state], &paths->random);
    }
    give_states(fg_leaf_marginals(hmm->problem, piece),
                fg_element(fg_port_reference(piece->plate, piece->leaf), row), paths,
                paths->leaves);
}

static void draw_leaves(const fg_hmm_sweep *sweep, size_t step, fg_paths *paths) {
    const fg_hmm *hmm = sweep->hmm;
    const size_t *first = &hmm->sites.first_listed[sweep->block];
    for (size_t i = first[0]; i < first[1]; i++) {
        const fg_piece_table *site = &hmm->sites.tables[hmm->sites.listed[i]];
        if (site->first <= step && step < site->end &&
            fg_leaf_marginals(hmm->problem, site->piece)) {
            draw_leaf(hmm, site, step, paths);
        }
    }
}

void fg_sweep_trace_back(fg_hmm_sweep *backward, size_t block, fg_paths *paths) {
    const fg_hmm *hmm = backward->hmm;
    fg_sweep_open_block(backward, block, hmm->stored_in_logs[block]);
    fg_sweep_list_links(backward);
    const double *beliefs = fg_stored_rows(hmm, block);
    for (size_t i = backward->run_count; i-- > 0;) {
        const fg_link_run *run = &backward->runs[i];
        for (size_t link = run->end; link-- > fg_max_size(run->first, 1);) {
            const double *matrix = fg_sweep_matrix(backward, run)->entries;
            const size_t row = link - 1;
            for (size_t draw = 0; draw < paths->count; draw++) {
                paths->states[draw] = (uint32_t)choose_state(
                    backward, beliefs + row * hmm->states,
                    matrix + paths->states[draw] * hmm->pitch, backward->messages, &paths->random);
            }
            give_states(&hmm->chain->state->marginals, backward->first_step + row, paths,
                        paths->states);
            if (paths->leaves) {
                draw_leaves(backward, backward->first_step + row, paths);
            }
        }
    }
}
