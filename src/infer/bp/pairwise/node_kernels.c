/* The kernel over nodes, which works on one node at a time, with its states in the lanes. */
#include <float.h>

#include "base/memory.h"
#include "infer/bp/pairwise/kernels.h"
#include "infer/bp/pairwise/lanes.h"

enum { SAFE_PRODUCT = 6 }; /* so many messages cannot underflow */

typedef double two_states __attribute__((vector_size(2 * sizeof(double)), aligned(sizeof(double))));

typedef struct {
    size_t states;
    const double *local;
    const double *messages;
    const uint32_t *inlets, *end; /* into those */
    double *belief;
} node;

/* Each of these two sets the belief and returns its normaliser, unless that is too small. */
FG_INLINE double believe_two(const node *it) {
    two_states product = *(const two_states *)it->local;
    for (const uint32_t *inlet = it->inlets; inlet < it->end; inlet++) {
        product *= *(const two_states *)(it->messages + *inlet);
    }
    const two_states sum = product + (two_states){product[1], product[0]};
    *(two_states *)it->belief = product / sum;
    return sum[0];
}

/* `count` states from `first` on of the product of some messages, times `product`. */
FG_INLINE fg_vector multiply(const node *it, const uint32_t *inlet, const uint32_t *end,
                             size_t first, size_t count, fg_vector product) {
    for (; inlet < end; inlet++) {
        product *= fg_load_some(it->messages + *inlet + first, count, 0);
    }
    return product;
}

FG_INLINE double believe_any(const node *it, fg_vector *room) {
    const size_t whole = (it->states - 1) / FG_WIDTH * FG_WIDTH;
    const size_t rest = it->states - whole;
    const fg_vector last =
        multiply(it, it->inlets, it->end, whole, rest, fg_load_some(it->local + whole, rest, 0));
    fg_vector sums = last;
    for (size_t s = 0; s < whole; s += FG_WIDTH) {
        room[s / FG_WIDTH] = multiply(it, it->inlets, it->end, s, FG_WIDTH, fg_load(it->local + s));
        sums += room[s / FG_WIDTH];
    }
    const double sum = fg_sum_across(sums);
    const double scale = 1 / sum;
    for (size_t s = 0; s < whole; s += FG_WIDTH) {
        fg_store(it->belief + s, room[s / FG_WIDTH] * scale);
    }
    fg_store_some(it->belief + whole, rest, last * scale);
    return sum;
}

/* For a node with many links, whose product underflows. Returns the log of the normaliser, or NaN
 * if an entry of `local` that may itself have underflowed could matter. */
static double believe_in_logs(node it) {
    double high = -INFINITY;
    for (size_t s = 0; s < it.states; s += FG_WIDTH) {
        const size_t count = fg_min_size(FG_WIDTH, it.states - s);
        fg_vector logs = fg_log(fg_max(fg_load_some(it.local + s, count, 0), fg_splat(DBL_MIN)));
        for (const uint32_t *inlet = it.inlets; inlet < it.end;) {
            const uint32_t *end = inlet + fg_min_size(SAFE_PRODUCT, (size_t)(it.end - inlet));
            logs += fg_log(multiply(&it, inlet, end, s, count, fg_splat(1)));
            inlet = end;
        }
        fg_store_some(it.belief + s, count, logs);
        high = fmax(high, fg_max_across(logs));
    }
    double sum = 0;
    for (size_t s = 0; s < it.states; s++) {
        const double value = exp(it.belief[s] - high);
        const bool lost = it.local[s] < DBL_MIN;
        it.belief[s] = lost ? 0 : value;
        sum += lost && value > DBL_MIN / FG_LEAST_BELIEF ? NAN : it.belief[s];
    }
    for (size_t s = 0; s < it.states; s++) {
        it.belief[s] /= sum;
    }
    return high + log(sum);
}

static fg_pairwise_result believe(const fg_pairwise_range *given) {
    const fg_pairwise net = *given->net; /* copies, which stores cannot alias */
    const fg_pairwise_range range = *given;
    double log_z = 0;
    for (size_t position = range.first; position < range.end; position++) {
        const size_t at = net.first_belief[position];
        const node it = {net.first_belief[position + 1] - at,
                         net.local + at,
                         net.messages,
                         net.inlets + net.first_inlet[position],
                         net.inlets + net.first_inlet[position + 1],
                         net.beliefs + at};
        const double sum =
            it.states == 2 ? believe_two(&it) : believe_any(&it, (fg_vector *)range.room);
        if (!(sum >= FG_LEAST_BELIEF)) {
            log_z += believe_in_logs(it);
        } else if (range.weighs) {
            log_z += log(sum);
        }
    }
    return (fg_pairwise_result){.log_z = log_z, .unsafe = isnan(log_z)};
}

const fg_node_kernels FG_KERNELS(fg_nodes) = {believe};
