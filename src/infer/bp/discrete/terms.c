/* One walk over a term's table yields all of its messages, so a term costs its size whatever its
 * arity. The walk is in plain numbers where no product can underflow, and in logarithms otherwise.
 */
#include "infer/bp/discrete/terms.h"

#include "base/memory.h"
#include "infer/bp/discrete/weights.h"
#include "math/vector.h"

static const double *source_of(const fg_discrete_terms *self, uint32_t term) {
    return fg_row(fg_plate_of(self->component, term)->form.table,
                  fg_network_term(self->network, term).row);
}

static double exponent_of(const fg_discrete_terms *self, uint32_t term) {
    return self->exponents ? self->exponents[term] : 1;
}

static bool needs_room(const fg_discrete_terms *self, uint32_t term) {
    return fg_plate_of(self->component, term)->form.in_logs || exponent_of(self, term) != 1;
}

/* Values of ordinary size are used where they are. Others go in `room`, which may be the source. */
static fg_term_weights scale_table(fg_isa isa, size_t size, const double *source, bool in_logs,
                                   double *room) {
    const double zero = in_logs ? -INFINITY : 0;
    double high = zero;
    double low = INFINITY;
#pragma omp simd reduction(max : high) reduction(min : low)
    for (size_t i = 0; i < size; i++) {
        high = source[i] > high ? source[i] : high;
        low = source[i] > zero && source[i] < low ? source[i] : low;
    }
    if (!in_logs) {
        return (fg_term_weights){high < 1e15 ? source : NULL, 0, low < 1 ? low : 1};
    }
    if (high == zero || low - high <= 2 * FG_LOG_FAINT) {
        return (fg_term_weights){0};
    }
    fg_exp_all(isa, size, source, -high, room);
    return (fg_term_weights){room, high, exp(low - high)};
}

static bool was_read_last(const fg_discrete_terms *self, uint32_t term) {
    return self->last_form == &fg_plate_of(self->component, term)->form &&
           self->last_source == source_of(self, term) &&
           self->last_exponent == exponent_of(self, term);
}

static void read_table(fg_discrete_terms *self, uint32_t term, double *room) {
    const fg_form *form = self->last_form = &fg_plate_of(self->component, term)->form;
    const double *source = self->last_source = source_of(self, term);
    const double exponent = self->last_exponent = exponent_of(self, term);
    for (size_t i = 0; exponent != 1 && i < form->size; i++) {
        room[i] = exponent * (form->in_logs ? source[i] : log(source[i]));
    }
    self->last = scale_table(self->component->problem->context->isa, form->size,
                             exponent != 1 ? room : source, needs_room(self, term), room);
}

static const fg_term_weights *weights_of(fg_discrete_terms *self, uint32_t term) {
    if (self->kept) {
        return &self->kept[term];
    }
    if (!was_read_last(self, term)) {
        read_table(self, term, self->entries);
    }
    return &self->last;
}

fg_status fg_discrete_keep(void *opened, fg_arena *arena) {
    fg_discrete_terms *self = opened;
    if (self->kept) {
        return FG_OK;
    }
    fg_term_weights *kept = FG_TAKE(arena, fg_term_weights, self->network->term_count);
    FG_TRY(arena->status);
    self->last_form = NULL;
    for (uint32_t term = 0; term < self->network->term_count; term++) {
        if (!was_read_last(self, term)) {
            const size_t size = fg_plate_of(self->component, term)->form.size;
            FG_TRY(fg_spend(self->component->problem->context, 3 * (double)size));
            double *room = FG_TAKE(arena, double, needs_room(self, term) ? size : 0);
            FG_TRY(arena->status);
            read_table(self, term, room);
        }
        kept[term] = self->last;
    }
    self->kept = kept;
    return FG_OK;
}

fg_status fg_discrete_open(const fg_component *component, const double *exponents, fg_arena *arena,
                           void **opened) {
    const fg_network *network = component->network;
    fg_discrete_terms *self = *opened = FG_TAKE(arena, fg_discrete_terms, 1);
    FG_TRY(arena->status);
    *self = (fg_discrete_terms){.component = component,
                                .network = network,
                                .exponents = exponents,
                                .maximise = component->problem->query->goal == FG_FIND_BEST};
    size_t entries = 0;
    size_t edges = 0;
    size_t widest = 0;
    for (uint32_t term = 0; term < network->term_count; term++) {
        widest = fg_max_size(widest, fg_term_unknowns(network, term));
        edges = fg_max_size(edges, fg_arity(network, term));
        entries = fg_max_size(entries,
                              needs_room(self, term) ? fg_plate_of(component, term)->form.size : 0);
    }
    for (uint32_t node = 0; node < network->node_count; node++) {
        widest = fg_max_size(widest, network->sizes[node]);
    }
    self->entries = FG_TAKE(arena, double, entries);
    self->strides = FG_TAKE(arena, size_t, edges);
    self->in = FG_TAKE(arena, double, widest);
    self->out = FG_TAKE(arena, double, widest);
    FG_TRY(arena->status);
    return exponents ? fg_discrete_keep(self, arena) : FG_OK;
}

double fg_discrete_work(const fg_component *component, uint32_t term) {
    return 80 + 3 * (double)fg_plate_of(component, term)->form.size;
}

/* A walk over a term's entries, one edge to each level. Each level is given `weight`, the product
 * of the cavities above it, and returns the sum of entry x cavities from its own level down. What a
 * state of an edge receives is then weight x the sum below it. */
typedef struct {
    const uint32_t *sizes, *nodes;
    const size_t *strides;
    size_t last; /* level */
    const fg_term_weights *table;
    const fg_form *form;
    const double *source; /* the table as that has it */
    double exponent;
    bool maximise;
    double *counts; /* or NULL. Each entry's product with `weight` and its cavity is added */
} walk;

static double add_logs(const walk *over, double a, double b) {
    return over->maximise ? fg_larger(a, b) : fg_log_add(a, b);
}

/* The last level, which has most of the work. */
FG_INLINE double walk_row(size_t size, const walk *over, size_t at, double weight,
                          const double *restrict in, double *restrict out) {
    const double *entries = over->table->values + at;
    const size_t stride = over->strides[over->last];
    double sum = 0;
    if (over->maximise) {
        FG_EACH_STATE(s, size) {
            out[s] = fg_larger(out[s], weight * entries[s * stride]);
            sum = fg_larger(sum, in[s] * entries[s * stride]);
        }
        return sum;
    }
    FG_EACH_STATE(s, size) {
        out[s] += weight * entries[s * stride];
        sum += in[s] * entries[s * stride];
    }
    for (size_t s = 0; over->counts && s < size; s++) {
        over->counts[at + s * stride] += weight * (in[s] * entries[s * stride]);
    }
    return sum;
}

static double walk_values(const walk *over, size_t level, size_t at, double weight,
                          const double *in, double *out);

/* With `below` states at the last level if that is the next one, and otherwise 0. */
FG_INLINE double walk_level(size_t below, const walk *over, size_t level, size_t at, double weight,
                            const double *in, double *out) {
    const size_t size = over->sizes[over->nodes[level]];
    double sum = 0;
    for (size_t s = 0; s < size; s++, at += over->strides[level]) {
        const double rest =
            below ? walk_row(below, over, at, weight * in[s], in + size, out + size)
                  : walk_values(over, level + 1, at, weight * in[s], in + size, out + size);
        out[s] = over->maximise ? fg_larger(out[s], weight * rest) : out[s] + weight * rest;
        sum = over->maximise ? fg_larger(sum, in[s] * rest) : sum + in[s] * rest;
    }
    return sum;
}

static double walk_values(const walk *over, size_t level, size_t at, double weight,
                          const double *in, double *out) {
    const size_t last_size = over->sizes[over->nodes[over->last]];
    if (level == over->last) {
        return walk_row(last_size, over, at, weight, in, out);
    }
    return level + 1 < over->last
               ? walk_level(0, over, level, at, weight, in, out)
               : FG_BY_STATES(walk_level, last_size, over, level, at, weight, in, out);
}

static double walk_logs(const walk *over, size_t level, size_t at, double weight, const double *in,
                        double *out) {
    const size_t size = over->sizes[over->nodes[level]];
    double sum = -INFINITY;
    for (size_t s = 0; s < size; s++, at += over->strides[level]) {
        double below;
        if (level < over->last) {
            below = walk_logs(over, level + 1, at, weight + in[s], in + size, out + size);
        } else {
            below =
                over->exponent * (over->form->in_logs ? over->source[at] : log(over->source[at]));
            if (over->counts) {
                over->counts[at] += exp(weight + in[s] + below);
            }
        }
        out[s] = add_logs(over, out[s], weight + below);
        sum = add_logs(over, sum, in[s] + below);
    }
    return sum;
}

/* A term with its cavities, ready to walk. */
typedef struct {
    walk over;
    size_t start;
    size_t states; /* of all its edges */
    bool in_logs;
    const double *in;
} visit;

/* Fills in the strides, and returns where the entries that the known ports leave start. */
static size_t slice(const fg_discrete_terms *self, uint32_t term, const walk *over) {
    if ((size_t)over->form->port_count > over->last + 1) {
        return (size_t)(fg_term_table(self->component, term, self->strides).values - over->source);
    }
    for (size_t level = over->last + 1, stride = 1; level-- > 0;) {
        self->strides[level] = stride;
        stride *= over->sizes[over->nodes[level]];
    }
    return 0;
}

/* The least weight that is not zero, or 0 if one is faint. */
FG_INLINE double least_of(size_t size, const double *weights) {
    double least = 1;
    FG_EACH_STATE(s, size) {
        const double weight = weights[s] == 0 ? 1 : weights[s];
        least = weight < least ? weight : least;
    }
    return fg_larger(least, 0);
}

/* No sum can be lost to underflow if the least product that is not zero is far above DBL_MIN. */
static void begin(fg_discrete_terms *self, uint32_t term, const double *cavities, visit *it) {
    const uint32_t *edges = &self->network->first_edge[term];
    it->over = (walk){.sizes = self->network->sizes,
                      .nodes = self->network->edge_node + edges[0],
                      .strides = self->strides,
                      .last = edges[1] - edges[0] - 1,
                      .table = weights_of(self, term),
                      .form = &fg_plate_of(self->component, term)->form,
                      .source = source_of(self, term),
                      .exponent = exponent_of(self, term),
                      .maximise = self->maximise};
    it->start = slice(self, term, &it->over);
    double least_product = it->over.table->values ? it->over.table->least : 0;
    size_t states = 0;
    for (size_t level = 0; level <= it->over.last; level++) {
        const size_t size = it->over.sizes[it->over.nodes[level]];
        least_product *= FG_BY_STATES(least_of, size, cavities + states);
        states += size;
    }
    it->states = states;
    it->in_logs = least_product < 1e-280;
    it->in = cavities;
}

static void take_logs(const fg_discrete_terms *self, visit *it) {
    for (size_t s = 0; s < it->states; s++) {
        self->in[s] = fg_log_of_weight(it->in[s]);
    }
    it->in = self->in;
}

/* The sum of entry x cavities, or its logarithm. `weight` is likewise. */
static double sum_over(const visit *it, double weight, double *out) {
    const double nothing = it->in_logs ? -INFINITY : 0;
    for (size_t s = 0; s < it->states; s++) {
        out[s] = nothing;
    }
    return (it->in_logs ? walk_logs : walk_values)(&it->over, 0, it->start, weight, it->in, out);
}

/* Walks with a weight of 1. Where that may need logarithms, it first tries plain numbers with the
 * faint ones as zeros, which serves if all that matters comes out far above what was left out. */
static double sum_safely(const fg_discrete_terms *self, visit *it, bool only_sum, double *out) {
    static const double far_above_faint = 1e40 * FG_FAINT;
    if (it->in_logs && it->over.table->values) {
        visit plain = {it->over, it->start, it->states, .in = self->in};
        for (size_t s = 0; s < it->states; s++) {
            self->in[s] = fg_larger(it->in[s], 0);
        }
        const double sum = sum_over(&plain, 1, out);
        it->in_logs = sum < far_above_faint;
        for (size_t s = 0; s < it->states && !only_sum; s++) {
            it->in_logs |= out[s] < far_above_faint;
        }
        if (!it->in_logs) {
            return sum;
        }
    }
    if (it->in_logs) {
        take_logs(self, it);
    }
    return sum_over(it, it->in_logs ? 0 : 1, out);
}

bool fg_discrete_send(void *self, uint32_t term, const double *cavities, double *messages) {
    visit it;
    begin(self, term, cavities, &it);
    sum_safely(self, &it, false, messages);
    bool possible = true;
    for (size_t level = 0; level <= it.over.last; level++) {
        const size_t size = it.over.sizes[it.over.nodes[level]];
        possible &= it.in_logs ? fg_normalise_logs(size, messages) > -INFINITY
                               : FG_BY_STATES(fg_normalise_values, size, messages) > 0;
        messages += size;
    }
    return possible;
}

double fg_discrete_weigh_term(void *opened, uint32_t term, const double *cavities) {
    fg_discrete_terms *self = opened;
    visit it;
    begin(self, term, cavities, &it);
    const double sum = sum_safely(self, &it, true, self->out);
    return it.in_logs ? sum : log(sum) + it.over.table->log_scale;
}

void fg_discrete_give_adjoints(void *opened, uint32_t term, const double *cavities) {
    fg_discrete_terms *self = opened;
    visit it;
    begin(self, term, cavities, &it);
    if (it.in_logs) {
        take_logs(self, &it);
    }
    const double sum = sum_over(&it, it.in_logs ? 0 : 1, self->out);
    it.over.counts = fg_sum_row(it.over.form->counts, fg_network_term(self->network, term).row);
    sum_over(&it, it.in_logs ? -sum : 1 / sum, self->out);
}
