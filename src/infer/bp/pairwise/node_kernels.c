/* The kernel over runs of nodes. Only a node with many links, whose belief would be too small, is
 * normalised in every sweep. */
#include <float.h>

#include "infer/bp/pairwise/kernels.h"
#include "infer/bp/pairwise/lanes.h"

enum {
    AT_ONCE = 4,     /* vectors, or nodes */
    NODES_AHEAD = 8, /* whose messages are asked for */

    FEW_BITS = 96, /* that a belief may lose to flat messages, and not be normalised */
};

typedef double two_states __attribute__((vector_size(2 * sizeof(double)), aligned(sizeof(double))));

/* Arrays that are to be multiplied number by number. */
typedef struct {
    const double *local;
    const double *messages;
    const uint32_t *inlets; /* into those */
    size_t degree;
    double *belief;
} product;

FG_INLINE void multiply_vectors(const product *of, size_t first, size_t vectors) {
    fg_vector parts[AT_ONCE];
    FG_EACH(i, vectors) {
        parts[i] = fg_load(of->local + first + i * FG_WIDTH);
    }
    for (size_t k = 0; k < of->degree; k++) {
        FG_EACH(i, vectors) {
            parts[i] *= fg_load(of->messages + of->inlets[k] + first + i * FG_WIDTH);
        }
    }
    FG_EACH(i, vectors) {
        fg_store(of->belief + first + i * FG_WIDTH, parts[i]);
    }
}

FG_INLINE void multiply(const product *of, size_t count) {
    size_t at = 0;
    for (; at + AT_ONCE * FG_WIDTH <= count; at += AT_ONCE * FG_WIDTH) {
        multiply_vectors(of, at, AT_ONCE);
    }
    for (; at + FG_WIDTH <= count; at += FG_WIDTH) {
        multiply_vectors(of, at, 1);
    }
    if (at < count) {
        fg_vector rest = fg_load_some(of->local + at, count - at, 0);
        for (size_t k = 0; k < of->degree; k++) {
            rest *= fg_load_some(of->messages + of->inlets[k] + at, count - at, 0);
        }
        fg_store_some(of->belief + at, count - at, rest);
    }
}

/* For a few successive nodes with two states each, in rows. */
FG_INLINE void multiply_pairs(const product *of, size_t nodes) {
    two_states parts[AT_ONCE];
    FG_EACH(i, nodes) {
        parts[i] = ((const two_states *)of->local)[i];
    }
    for (size_t k = 0; k < of->degree; k++) {
        FG_EACH(i, nodes) {
            parts[i] *= *(const two_states *)(of->messages + of->inlets[i * of->degree + k]);
        }
    }
    FG_EACH(i, nodes) {
        ((two_states *)of->belief)[i] = parts[i];
    }
}

FG_INLINE void next_node(const fg_pairwise *net, size_t states, size_t nodes, product *of) {
    of->local += nodes * fg_item_stride(net, states);
    of->belief += nodes * fg_item_stride(net, states);
    of->messages += net->in_planes ? nodes : 0;
    of->inlets += net->in_planes ? 0 : nodes * of->degree;
}

FG_INLINE void multiply_run(const fg_pairwise *net, product of, size_t nodes, size_t states) {
    if (net->in_planes) {
        for (size_t s = 0; s < states; s++) {
            multiply(&of, nodes);
            of.local += net->belief_stride;
            of.belief += net->belief_stride;
            of.messages += net->message_stride;
        }
        return;
    }
    for (; states == 2 && nodes >= AT_ONCE; nodes -= AT_ONCE) {
        multiply_pairs(&of, AT_ONCE);
        next_node(net, states, AT_ONCE, &of);
    }
    for (; nodes > 0; nodes--) {
        for (size_t k = 0; nodes > NODES_AHEAD && k < of.degree; k++) {
            fg_foresee_row(of.messages + of.inlets[NODES_AHEAD * of.degree + k], states);
        }
        multiply(&of, states);
        next_node(net, states, 1, &of);
    }
}

/* The logarithm of one state of a node's product of messages. */
static double log_of_messages(const product *of, size_t at) {
    double logarithm = 0;
    double part = 1;
    for (size_t k = 0; k < of->degree; k++) {
        part *= of->messages[of->inlets[k] + at];
        if (part < DBL_MIN / FG_LEAST_PAIRWISE_MESSAGE) {
            logarithm += log(part);
            part = 1;
        }
    }
    return logarithm + log(part);
}

/* Finds a node's belief again, scaled to a largest of 1, and returns the log of that scale; or NaN,
 * if an entry of `local` that may itself have underflowed could matter. */
static double rescue(const fg_pairwise *net, const product *of, size_t states) {
    double high = -INFINITY;
    for (size_t s = 0, at = 0; s < states; s++, at += net->belief_stride) {
        of->belief[at] =
            log(fmax(of->local[at], DBL_MIN)) + log_of_messages(of, s * net->message_stride);
        high = fmax(high, of->belief[at]);
    }
    bool doubtful = false;
    for (size_t s = 0, at = 0; s < states; s++, at += net->belief_stride) {
        const double value = exp(of->belief[at] - high);
        const bool lost = of->local[at] < DBL_MIN;
        doubtful |= lost && value > DBL_MIN / FG_LEAST_BELIEF;
        of->belief[at] = lost ? 0 : value;
    }
    return doubtful ? NAN : high;
}

static double sum_of(const double *belief, size_t states, size_t stride) {
    double sum = 0;
    for (size_t s = 0; s < states; s++) {
        sum += belief[s * stride];
    }
    return sum;
}

/* Returns the sum of the logs of the normalisers. Their product has its logarithm taken seldom. */
static double normalise(const fg_pairwise *net, product of, size_t nodes, size_t states) {
    double log_z = 0;
    double part = 1;
    for (; nodes > 0; nodes--, next_node(net, states, 1, &of)) {
        double sum = sum_of(of.belief, states, net->belief_stride);
        if (!(sum >= FG_LEAST_BELIEF)) {
            log_z += rescue(net, &of, states);
            sum = sum_of(of.belief, states, net->belief_stride);
        }
        const double scale = 1 / sum;
        for (size_t s = 0; s < states; s++) {
            of.belief[s * net->belief_stride] *= scale;
        }
        part *= sum;
        if (nodes == 1 || part < 1e-200 || part > 1e200) {
            log_z += log(part);
            part = 1;
        }
    }
    return log_z;
}

static fg_pairwise_result believe(const fg_pairwise_range *range) {
    const fg_pairwise net = *range->net; /* a copy, which stores cannot alias */
    const fg_pairwise_run *end = net.runs + range->end;
    double log_z = 0;
    for (const fg_pairwise_run *run = net.runs + range->first; run < end; run++) {
        const size_t nodes = run[1].first_node - run->first_node;
        const product of = {net.local + run->first_belief, net.messages,
                            net.inlets + run->first_inlet, run->degree,
                            net.beliefs + run->first_belief};
        multiply_run(&net, of, nodes, run->states);
        if (range->weighs || of.degree * (size_t)(32 - __builtin_clz(run->states - 1)) > FEW_BITS) {
            log_z += normalise(range->net, of, nodes, run->states);
        }
    }
    return (fg_pairwise_result){.log_z = log_z, .unsafe = isnan(log_z)};
}

const fg_node_kernels FG_KERNELS(fg_nodes) = {believe};
