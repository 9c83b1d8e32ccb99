/* What the sites of a block say of its states, and what they are told in return. */
#include <fenv.h>
#include <math.h>

#include "base/memory.h"
#include "infer/discrete/hmm/sweep.h"
#include "math/dense.h"
#include "math/vector.h"

/* The part of the block in hand that a site covers. */
typedef struct {
    const fg_piece_table *site;
    size_t step;
    size_t at; /* of its first row, in the block's arrays */
    fg_block_shape shape;
} overlap;

static size_t site_count(const fg_hmm_sweep *sweep) {
    const size_t *first = &sweep->hmm->sites.first_listed[sweep->block];
    return first[1] - first[0];
}

static overlap overlap_with(const fg_hmm_sweep *sweep, size_t index) {
    const fg_piece_tables *sites = &sweep->hmm->sites;
    overlap o = {.site = &sites->tables[sites->listed[sites->first_listed[sweep->block] + index]],
                 .shape = sweep->shape};
    o.step = fg_max_size(o.site->first, sweep->first_step);
    o.at = (o.step - sweep->first_step) * o.shape.pitch;
    o.shape.count = fg_min_size(o.site->end, sweep->first_step + sweep->shape.count) - o.step;
    return o;
}

static fg_row_places places_in(const fg_hmm_sweep *sweep, const overlap *o, size_t row_stride) {
    fg_piece_offsets(sweep->hmm->kernels, o->site, o->step, o->shape.count, row_stride,
                     sweep->offsets);
    return (fg_row_places){sweep->offsets, o->site->strides[o->site->piece->state]};
}

/* The site that is all there is to know of every step in the block, or NULL. */
static const fg_piece_table *sole_site(const fg_hmm_sweep *sweep) {
    if (site_count(sweep) != 1 || sweep->hmm->chain->state->values) {
        return NULL;
    }
    const overlap o = overlap_with(sweep, 0);
    return o.shape.count == sweep->hmm->block_length ? o.site : NULL;
}

/* Streams */

static void score_stream(const fg_hmm_sweep *sweep, const overlap *o, double *strips) {
    const fg_stream *stream = o->site->stream;
    stream->score(stream, (int)sweep->heading, o->step - o->site->first, o->shape.count, strips);
}

static void credit_stream(const fg_hmm_sweep *sweep, const overlap *o, double *strips) {
    const fg_stream *stream = o->site->stream;
    double *counts = o->site->counts[sweep->heading].data;
    if (counts) {
        stream->credit(stream, (int)sweep->heading, o->step - o->site->first, o->shape.count,
                       strips, counts);
    }
}

static bool visit_sole_stream(const fg_hmm_sweep *sweep,
                              void (*visit)(const fg_hmm_sweep *, const overlap *, double *),
                              double *strips) {
    const fg_piece_table *site = sole_site(sweep);
    if (!site || !site->stream) {
        return false;
    }
    const overlap o = overlap_with(sweep, 0);
    visit(sweep, &o, strips);
    return true;
}

bool fg_sweep_score_sole_stream(const fg_hmm_sweep *sweep, double *strips) {
    return visit_sole_stream(sweep, score_stream, strips);
}

bool fg_sweep_credit_sole_stream(const fg_hmm_sweep *sweep, double *strips) {
    return visit_sole_stream(sweep, credit_stream, strips);
}

/* The sweep's strips as rows, with zeros for padding. */
static void lay_out_strips(const fg_hmm_sweep *sweep, fg_block_shape shape, double *rows) {
    fg_fill((shape.pitch - shape.states) * FG_STRIP, 0, sweep->strips + shape.states * FG_STRIP);
    sweep->hmm->strips->to_rows(shape.pitch, shape.count, sweep->strips, rows);
}

/* Evidence */

static void rule_out_all_but_known(const fg_hmm_sweep *sweep, bool in_logs) {
    const double *known = sweep->hmm->chain->state->values;
    for (size_t r = 0; known && r < sweep->shape.count; r++) {
        const double state = known[sweep->first_step + r];
        if (!isnan(state)) {
            double *row = sweep->evidence + r * sweep->shape.pitch;
            fg_fill(sweep->shape.states, fg_impossible_in(in_logs), row);
            row[(size_t)state] = fg_neutral_in(in_logs);
        }
    }
}

/* For a stream, or a site that is not in logs. */
static void find_logs(const fg_hmm_sweep *sweep, const overlap *o, double *rows) {
    const fg_hmm *hmm = sweep->hmm;
    if (o->site->stream) {
        /* A score that overflows is minus infinity, as in a table: no fault of the sweep's sums. */
        const bool had_overflowed = fetestexcept(FE_OVERFLOW);
        score_stream(sweep, o, sweep->strips);
        if (!had_overflowed && fetestexcept(FE_OVERFLOW)) {
            feclearexcept(FE_OVERFLOW);
        }
        lay_out_strips(sweep, o->shape, rows);
        return;
    }
    hmm->kernels->fill(o->shape, 1, 1, rows);
    hmm->kernels->plain.weigh(o->shape, o->site->table.data,
                              places_in(sweep, o, o->site->table.stride), rows);
    fg_log_all(hmm->isa, o->shape.count * o->shape.pitch, rows, rows);
}

static void weigh_sites_in_logs(const fg_hmm_sweep *sweep) {
    for (size_t i = 0; i < site_count(sweep); i++) {
        const overlap o = overlap_with(sweep, i);
        if (o.site->in_logs && !o.site->stream) {
            sweep->hmm->kernels->logs.weigh(o.shape, o.site->table.data,
                                            places_in(sweep, &o, o.site->table.stride),
                                            sweep->evidence + o.at);
        } else if (o.site->stream || sweep->in_logs) {
            find_logs(sweep, &o, sweep->messages);
            fg_axpy(o.shape.count * o.shape.pitch, 1, sweep->messages, sweep->evidence + o.at);
        }
    }
}

/* The sites that are in logs are added up first, so that one exponential serves them all. */
void fg_sweep_weigh_sites(fg_hmm_sweep *sweep) {
    const fg_hmm_kernels *kernels = sweep->hmm->kernels;
    if (!sweep->in_logs && fg_sweep_score_sole_stream(sweep, sweep->strips)) {
        sweep->block_log_scale +=
            sweep->hmm->strips->exponentiate(sweep->shape.states, sweep->strips);
        lay_out_strips(sweep, sweep->shape, sweep->evidence);
        return;
    }
    bool starts_in_logs = sweep->in_logs;
    for (size_t i = 0; i < site_count(sweep); i++) {
        starts_in_logs |= overlap_with(sweep, i).site->in_logs;
    }
    kernels->fill(sweep->shape, fg_neutral_in(starts_in_logs), fg_impossible_in(starts_in_logs),
                  sweep->evidence);
    rule_out_all_but_known(sweep, starts_in_logs);
    if (starts_in_logs) {
        weigh_sites_in_logs(sweep);
    }
    if (sweep->in_logs) {
        return;
    }
    if (starts_in_logs) {
        sweep->block_log_scale += kernels->exponentiate(sweep->shape, sweep->evidence);
    }
    for (size_t i = 0; i < site_count(sweep); i++) {
        const overlap o = overlap_with(sweep, i);
        if (!o.site->in_logs) {
            sweep->gain *= kernels->plain.weigh(o.shape, o.site->table.data,
                                                places_in(sweep, &o, o.site->table.stride),
                                                sweep->evidence + o.at);
        }
    }
}

const double *fg_sweep_sole_site(const fg_hmm_sweep *sweep, uint64_t *offsets) {
    const fg_piece_table *site = sole_site(sweep);
    if (!site || site->in_logs != sweep->in_logs || site->piece->leaf >= 0 ||
        site->strides[site->piece->state] != 1) {
        return NULL;
    }
    fg_piece_offsets(sweep->hmm->kernels, site, sweep->first_step, sweep->shape.count,
                     site->table.stride, offsets);
    return site->table.data;
}

/* Posteriors */

const fg_marginals *fg_leaf_marginals(const fg_problem *problem, const fg_piece *site) {
    if (site->leaf < 0) {
        return NULL;
    }
    const fg_state *leaf = &problem->states[fg_port_reference(site->plate, site->leaf)->variable];
    return leaf->marginals.count > 0 ? &leaf->marginals : NULL;
}

static double *leaf_probs(const fg_marginals *wanted, const fg_piece *site, size_t row) {
    const size_t element = fg_element(fg_port_reference(site->plate, site->leaf), row);
    if (!wanted || element < wanted->first || element >= wanted->first + wanted->count) {
        return NULL;
    }
    return wanted->probs + (element - wanted->first) * site->plate->form.ports[site->leaf].size;
}

/* A missing leaf and the state have the joint belief posterior x table. */
static void credit_gap(const fg_hmm_sweep *sweep, const fg_piece_table *site, size_t step,
                       const double *posterior, double *probs) {
    const fg_piece *piece = site->piece;
    const fg_sums sums = site->counts[sweep->heading];
    const double *table = fg_row(site->table, step - site->first);
    double *counts = sums.data ? fg_sum_row(sums, step - site->first) : NULL;
    const size_t start = fg_piece_offset_without_leaf(site, step);
    for (size_t value = 0; value < piece->plate->form.ports[piece->leaf].size; value++) {
        double total = 0;
        for (size_t state = 0; state < sweep->shape.states; state++) {
            const size_t at =
                start + value * site->strides[piece->leaf] + state * site->strides[piece->state];
            const double joint = posterior[state] * (site->in_logs ? exp(table[at]) : table[at]);
            total += joint;
            if (counts) {
                counts[at] += joint;
            }
        }
        if (probs) {
            probs[value] = total;
        }
    }
}

static void credit_site(const fg_hmm_sweep *sweep, const overlap *o, const double *posteriors) {
    const fg_piece *piece = o->site->piece;
    const fg_sums counts = o->site->counts[sweep->heading];
    const fg_marginals *wanted = fg_leaf_marginals(sweep->hmm->problem, piece);
    if (!counts.data && !wanted) {
        return;
    }
    if (o->site->stream) {
        sweep->hmm->strips->to_strips(o->shape.pitch, o->shape.count, posteriors, sweep->strips);
        credit_stream(sweep, o, sweep->strips);
        return;
    }
    const fg_row_places places = places_in(sweep, o, counts.stride);
    if (counts.data) {
        sweep->hmm->kernels->add_rows(o->shape, posteriors, places, counts.data);
    }
    for (size_t r = 0; piece->leaf >= 0 && r < o->shape.count; r++) {
        if (places.offsets[r] == FG_NO_OFFSET) {
            double *probs = leaf_probs(wanted, piece, o->step + r - o->site->first);
            if (probs || counts.data) {
                credit_gap(sweep, o->site, o->step + r, posteriors + r * o->shape.pitch, probs);
            }
        }
    }
}

void fg_sweep_credit_sites(fg_hmm_sweep *sweep, const double *posteriors) {
    for (size_t i = 0; i < site_count(sweep); i++) {
        const overlap o = overlap_with(sweep, i);
        credit_site(sweep, &o, posteriors + o.at);
    }
}
