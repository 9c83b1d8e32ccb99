#include "infer/gaussian/qr.h"

#include <math.h>

#include "base/memory.h"
#include "base/random.h"
#include "infer/gaussian/flat.h"
#include "infer/gaussian/moments.h"
#include "infer/gaussian/qr_sweep.h"
#include "math/dense.h"

enum { WIDE_SEPARATOR = 12 };

static const fg_sink means_alone = {0};

typedef struct {
    const fg_sparse *system;
    fg_fronts fronts;
    fg_flatness flatness;
    fg_qr_sweep sweep;
    double *centre, *precisions; /* by unknown; the second, of its pivot */

    /* For the outward pass. */
    const fg_sink *sink;
    fg_moment_finder finder;
    fg_duals duals;
    size_t *duals_at, *moments_at; /* by clique */
    double *message_duals;
    double *moments; /* of the cliques that have children yet to visit */
    double *given;   /* the moments of one clique's own unknowns, as the sink gets them */
} solver;

/* Back-substitution within a clique is plain (see moments.h), so narrow chains are left unfolded.
 */
static bool folding_pays(size_t child_own, size_t child_separator, size_t parent_own,
                         size_t parent_separator) {
    const size_t zeros = parent_own + parent_separator - child_separator;
    return child_separator >= WIDE_SEPARATOR && 16 * zeros <= child_separator &&
           child_own <= child_separator;
}

/* Builds a clique's triangle. A column that has lost all its rows to underflow is not a number. */
static fg_status absorb(solver *s, uint32_t clique) {
    FG_TRY(fg_qr_sweep_absorb(&s->sweep, clique));
    const fg_front front = fg_front_of(&s->fronts, clique);
    for (size_t j = 0; j < front.own; j++) {
        if (!s->sweep.triangle.slots[j]) {
            fg_triangle_pin(&s->sweep.triangle, j, NAN, 0);
            s->flatness.loose[front.unknowns[j]] = true;
        }
    }
    return FG_OK;
}

/* Integrating an own row over its first unknown leaves one over its first coefficient. */
static fg_status pass_inward(solver *s, fg_solution *solution) {
    fg_triangle *triangle = &s->sweep.triangle;
    triangle->log_z = triangle->misfit = 0;
    for (uint32_t clique = 0; clique < s->fronts.tree.clique_count; clique++) {
        FG_TRY(absorb(s, clique));
        FG_TRY(fg_qr_sweep_send(&s->sweep, clique));
        for (size_t j = 0; j < s->fronts.own[clique]; j++) {
            const fg_weighted_row *row = triangle->slots[j];
            triangle->log_z -= log(fabs(row->values[j]));
            s->precisions[fg_front_of(&s->fronts, clique).unknowns[j]] =
                row->values[j] / row->variance * row->values[j];
        }
    }
    solution->log_z = (double)triangle->log_z;
    solution->misfit = (double)triangle->misfit;
    return FG_OK;
}

static fg_block moments_of(const solver *s, uint32_t clique) {
    return fg_moments_at(s->moments + s->moments_at[clique], fg_front_of(&s->fronts, clique).width);
}

static fg_duals duals_of(const solver *s, uint32_t clique) {
    return fg_message_duals(s->message_duals + s->duals_at[clique],
                            fg_front_of(&s->fronts, clique).separator,
                            s->sweep.messages[clique].count);
}

/* Moments are stacked down the tree, and the last child to be visited takes its parent's place. */
static fg_status place_posteriors(solver *s, fg_arena *arena) {
    const fg_clique_tree *tree = &s->fronts.tree;
    s->duals_at = FG_TAKE(arena, size_t, tree->clique_count);
    s->moments_at = FG_TAKE(arena, size_t, tree->clique_count);
    FG_TRY(arena->status);
    size_t duals_size = 0;
    size_t moments_size = 0;
    for (uint32_t clique = tree->clique_count; clique-- > 0;) {
        const fg_front front = fg_front_of(&s->fronts, clique);
        const size_t rows = s->sweep.messages[clique].count;
        const uint32_t parent = tree->parent[clique];
        size_t at = 0;
        if (parent != FG_NO_CLIQUE) {
            const size_t width = fg_front_of(&s->fronts, parent).width;
            const bool is_last = tree->children[tree->first_child[parent]] == clique;
            at = s->moments_at[parent] + (is_last ? 0 : width * (1 + width));
        }
        s->moments_at[clique] = at;
        moments_size = fg_max_size(moments_size, at + front.width * (1 + front.width));
        s->duals_at[clique] = duals_size;
        duals_size += rows * (1 + front.separator + rows);
    }
    s->message_duals = FG_TAKE(arena, double, duals_size);
    s->moments = FG_TAKE(arena, double, moments_size);
    return arena->status;
}

static void load_tape(fg_qr_tape *tape, const fg_qr_tape *longest, fg_arena *arena) {
    tape->steps = FG_TAKE(arena, fg_qr_tape_step, longest->step_count);
    tape->rows = FG_TAKE(arena, fg_qr_tape_row, longest->row_count);
}

static size_t most_dual_rows(const solver *s, size_t width) {
    return width + fg_max_size(width, s->system->source.tallest);
}

/* An inward pass has shown how much room is needed. */
static fg_status prepare_outward(solver *s, fg_arena *arena) {
    const size_t widest = s->fronts.widest;
    const size_t rows = most_dual_rows(s, widest);
    s->duals.kernels = s->system->kernels;
    s->duals.table.data = FG_TAKE(arena, double, rows *fg_padded(1 + widest + rows));
    s->given = FG_TAKE(arena, double, widest *(1 + widest));
    load_tape(&s->sweep.child_tape, &s->sweep.longest_child_tape, arena);
    FG_TRY(fg_moment_finder_init(&s->finder, widest, arena));
    return place_posteriors(s, arena);
}

/* Copies out the duals of the rows that were last rewound, over some of the front's columns. */
static void copy_duals(const fg_duals *duals, size_t rows, size_t width, const uint32_t *columns,
                       fg_block multipliers, fg_block cross, fg_block complement) {
    for (size_t i = 0; i < rows; i++) {
        const size_t row = duals->width + i;
        *fg_block_row(multipliers, i) = *fg_dual_multiplier(duals, row);
        for (size_t j = 0; j < width; j++) {
            fg_block_row(cross, i)[j] = fg_dual_cross(duals, row)[columns[j]];
        }
        memcpy(fg_block_row(complement, i), fg_dual_complement(duals, row) + duals->width,
               rows * sizeof(double));
    }
}

static fg_status rewind_rows(solver *s, fg_qr_tape *tape, size_t rows) {
    const double width = (double)s->duals.width;
    FG_TRY(fg_spend(s->system->context, (double)rows * (20 + width * (10 + width / 2))));
    fg_qr_tape_rewind(tape, rows, &s->duals);
    return FG_OK;
}

static fg_status answer_children(solver *s, uint32_t clique) {
    const fg_clique_tree *tree = &s->fronts.tree;
    for (uint32_t i = tree->first_child[clique + 1]; i-- > tree->first_child[clique];) {
        const uint32_t child = tree->children[i];
        const fg_front front = fg_front_of(&s->fronts, child);
        const size_t rows = s->sweep.messages[child].count;
        const fg_block to = duals_of(s, child).table;
        FG_TRY(rewind_rows(s, &s->sweep.child_tape, rows));
        copy_duals(&s->duals, rows, front.separator, front.in_parent, to, fg_block_at(to, 0, 1),
                   fg_block_at(to, 0, 1 + front.separator));
    }
    return FG_OK;
}

static fg_status give_terms(solver *s, uint32_t clique) {
    const fg_clique_tree *tree = &s->fronts.tree;
    fg_reader *reader = &s->sweep.reader;
    for (uint32_t i = tree->first_term[clique + 1]; i-- > tree->first_term[clique];) {
        fg_reader_read(reader, tree->terms[i]);
        const size_t rows = reader->equations.height;
        FG_TRY(rewind_rows(s, &s->sweep.term_tape, rows));
        if (s->sink->wants_term(s->sink->user, reader->term)) {
            copy_duals(&s->duals, rows, reader->width, reader->columns,
                       (fg_block){reader->multiplier, 1}, (fg_block){reader->cross, reader->width},
                       (fg_block){reader->complement, rows});
            fg_reader_give(reader, fg_block_at(moments_of(s, clique), 0, 1), s->sink);
        }
    }
    return FG_OK;
}

/* A variance past the range of numbers leaves its unknown as undetermined as a flat direction does.
 */
static void give_nodes(const solver *s, uint32_t clique, fg_block moments) {
    const fg_front front = fg_front_of(&s->fronts, clique);
    double *mean = s->given;
    const fg_block cov = {s->given + front.own, front.own};
    for (size_t i = 0; i < front.own; i++) {
        const uint32_t unknown = front.unknowns[i];
        const bool lost = s->flatness.loose[unknown] || !isfinite(fg_block_row(moments, i)[1 + i]);
        mean[i] = lost ? NAN : s->system->means[unknown];
    }
    for (size_t i = 0; i < front.own; i++) {
        for (size_t j = 0; j < front.own; j++) {
            const double entry = fg_block_row(moments, i)[1 + j];
            const bool lost = isnan(mean[i]) || isnan(mean[j]);
            fg_block_row(cov, i)[j] = lost ? NAN : (i == j && entry < 0 ? 0 : entry);
        }
    }
    fg_give_nodes(s->system, &s->fronts, clique, mean, cov, s->sink);
}

static fg_status visit_outward(solver *s, uint32_t clique) {
    const fg_front front = fg_front_of(&s->fronts, clique);
    const uint32_t parent = s->fronts.tree.parent[clique];
    const fg_block moments = moments_of(s, clique);
    const fg_duals message = duals_of(s, clique);
    FG_TRY(absorb(s, clique));
    s->duals.width = front.width;
    s->duals.table.stride = fg_padded(1 + front.width + most_dual_rows(s, front.width));
    fg_find_moments(&s->finder, front, &s->sweep.triangle,
                    parent == FG_NO_CLIQUE ? moments : moments_of(s, parent), &message, moments,
                    &s->duals);
    for (size_t i = 0; i < front.own; i++) {
        const uint32_t unknown = front.unknowns[i];
        s->system->means[unknown] = s->centre[unknown] + *fg_block_row(moments, i);
    }
    if (s->sink->node) {
        give_nodes(s, clique, moments);
    }
    FG_TRY(answer_children(s, clique));
    return s->sink->term ? give_terms(s, clique) : FG_OK;
}

/* `wanted` is by clique, or NULL for all. */
static fg_status pass_outward(solver *s, const fg_sink *sink, const bool *wanted) {
    s->sink = sink;
    s->finder.with_cov = sink->node || sink->with_term_cov;
    for (uint32_t clique = s->fronts.tree.clique_count; clique-- > 0;) {
        if (!wanted || wanted[clique]) {
            FG_TRY(visit_outward(s, clique));
        }
    }
    return FG_OK;
}

static fg_status set_up(solver *s, const fg_sink *sink, fg_arena *arena) {
    const fg_sparse *system = s->system;
    const fg_sparse_plan *plan = system->plan;
    s->flatness = (fg_flatness){FG_ZEROS(arena, bool, plan->unknown_count),
                                FG_ZEROS(arena, bool, plan->unknown_count)};
    s->centre = FG_ZEROS(arena, double, plan->unknown_count);
    s->precisions = FG_TAKE(arena, double, plan->unknown_count);
    FG_TRY(arena->status);
    FG_TRY(fg_fronts_build(system->context, system->network, plan->first_unknown, plan->order,
                           folding_pays, arena, &s->fronts));
    return fg_find_flatness(system, &s->fronts, sink, s->flatness);
}

static fg_status sweep_afresh(solver *s, const fg_sink *sink, fg_arena *arena,
                              fg_solution *solution) {
    FG_TRY(fg_qr_sweep_init(&s->sweep, s->system, &s->fronts, arena));
    s->sweep.pinned = s->flatness.pinned;
    s->sweep.damping = sink->damping;
    s->sweep.pull = sink->pull;
    return pass_inward(s, solution);
}

static uint32_t first_loose_node(const solver *s) {
    const fg_sparse_plan *plan = s->system->plan;
    uint32_t node = 0;
    for (uint32_t unknown = 0; unknown < plan->unknown_count; unknown++) {
        node += unknown == plan->first_unknown[node + 1];
        if (s->flatness.loose[unknown]) {
            return node;
        }
    }
    return FG_NOTHING;
}

/* The next pass solves for what is to be added to the present means. */
static void recentre(solver *s) {
    for (uint32_t unknown = 0; unknown < s->system->plan->unknown_count; unknown++) {
        const double mean = s->system->means[unknown];
        s->centre[unknown] = isfinite(mean) ? mean : 0;
    }
    s->sweep.centre = s->centre;
}

static void hide_loose_means(const solver *s) {
    for (uint32_t unknown = 0; unknown < s->system->plan->unknown_count; unknown++) {
        if (s->flatness.loose[unknown]) {
            s->system->means[unknown] = NAN;
        }
    }
}

/* The mean of a system whose offsets have had their noise added is a draw from its posterior. */
static fg_status give_draws(solver *s, const fg_sink *sink) {
    fg_random random = fg_random_seeded(sink->seed);
    for (size_t index = 0; index < sink->draw_count; index++) {
        fg_solution perturbed;
        s->sweep.noise = fg_random_bits(&random) | 1;
        FG_TRY(pass_inward(s, &perturbed));
        FG_TRY(pass_outward(s, &means_alone, NULL));
        hide_loose_means(s);
        sink->draw(sink->user, index, s->system->means);
    }
    s->sweep.noise = 0;
    memcpy(s->system->means, s->centre, s->system->plan->unknown_count * sizeof(double));
    return FG_OK;
}

static fg_status give_posteriors(solver *s, const fg_sink *sink, fg_arena *arena) {
    const bool *wanted = NULL;
    if (sink->node || sink->term) {
        FG_TRY(fg_mark_wanted(&s->fronts, sink, arena, &wanted));
    }
    if (sink->term) {
        load_tape(&s->sweep.term_tape, &s->sweep.longest_term_tape, arena);
        FG_TRY(fg_reader_expect_posteriors(&s->sweep.reader, sink, arena));
    }
    FG_TRY(pass_outward(s, sink, wanted));
    hide_loose_means(s);
    return FG_OK;
}

static bool is_all_loose(const solver *s) {
    return !memchr(s->flatness.loose, false, s->system->plan->unknown_count);
}

/* Where nothing is determined, that spares the outward passes, which take by far the longest. */
static fg_status give_nothing(const solver *s, const fg_sink *sink, fg_arena *arena) {
    double *nothing = FG_TAKE(arena, double, s->fronts.widest);
    FG_TRY(arena->status);
    fg_fill(s->fronts.widest, NAN, nothing);
    hide_loose_means(s);
    for (uint32_t node = 0; node < s->system->network->node_count; node++) {
        sink->node(sink->user, node, nothing, nothing, 0);
    }
    return FG_OK;
}

fg_status fg_qr_solve(const fg_sparse *system, const fg_sink *sink, fg_arena *scratch,
                      fg_solution *solution) {
    solver s = {.system = system};
    FG_TRY(set_up(&s, sink, scratch));
    solution->flat_node = first_loose_node(&s);
    if (sink->only_log_z && solution->flat_node != FG_NOTHING && !system->source.any_hard) {
        return FG_OK;
    }
    bool was_hidden;
    FG_TRY(sweep_afresh(&s, sink, scratch, solution));
    FG_TRY(fg_find_hidden_flatness(&s.sweep, s.precisions, s.flatness, &was_hidden));
    FG_TRY(was_hidden ? sweep_afresh(&s, sink, scratch, solution) : FG_OK);
    solution->flat_node = first_loose_node(&s);
    solution->redundant_term = s.sweep.triangle.redundant_term;
    solution->impossible_term = s.sweep.triangle.impossible_term;
    if (solution->impossible_term != FG_NOTHING) {
        return FG_OK;
    }
    if (sink->node && !sink->term && sink->draw_count == 0 && is_all_loose(&s)) {
        return give_nothing(&s, sink, scratch);
    }
    FG_TRY(prepare_outward(&s, scratch));
    FG_TRY(pass_outward(&s, &means_alone, NULL));
    recentre(&s);
    FG_TRY(give_draws(&s, sink));
    FG_TRY(pass_inward(&s, solution));
    return sink->only_log_z ? FG_OK : give_posteriors(&s, sink, scratch);
}
