/* The algebra of messages over discrete states. */
#include "infer/bp/algebra.h"
#include "infer/bp/discrete/terms.h"
#include "infer/bp/discrete/weights.h"
#include "math/dense.h"

static size_t width(size_t size) {
    return size;
}

static void flatten(size_t size, double *message) {
    fg_fill(size, 1 / (double)size, message);
}

static double log_of_flat(size_t size) {
    return -log((double)size);
}

FG_INLINE double multiply_values(size_t size, const double *a, const double *b, double *product) {
    FG_EACH_STATE(s, size) {
        product[s] = a[s] * b[s];
    }
    return fg_normalise_values(size, product);
}

static bool multiply(void *self, size_t size, const double *a, const double *b, double *product,
                     double *log_scale) {
    (void)self;
    if (fg_any_faint(size, a) || fg_any_faint(size, b)) {
        for (size_t s = 0; s < size; s++) {
            product[s] = fg_log_of_weight(a[s]) + fg_log_of_weight(b[s]);
        }
        const double log_sum = fg_normalise_logs(size, product);
        if (log_scale) {
            *log_scale = log_sum;
        }
        return log_sum > -INFINITY;
    }
    const double sum = FG_BY_STATES(multiply_values, size, a, b, product);
    if (log_scale) {
        *log_scale = log(sum);
    }
    return sum > 0;
}

/* No product of so few weights that are 0, or this large, can underflow. */
static const double least_ordinary = 1e-50;

static bool are_ordinary(size_t size, const double *const *messages, size_t count) {
    bool ordinary = true;
    for (size_t i = 0; i < count; i++) {
        for (size_t s = 0; s < size; s++) {
            ordinary &= messages[i][s] >= least_ordinary || messages[i][s] == 0;
        }
    }
    return ordinary;
}

FG_INLINE bool multiply_few_of(size_t size, const double *const *messages, size_t count,
                               double *restrict product) {
    double least = 1;
    FG_EACH_STATE(s, size) {
        double value = messages[0][s];
        double lowest = value;
        for (size_t i = 1; i < count; i++) {
            value *= messages[i][s];
            lowest = lowest < messages[i][s] ? lowest : messages[i][s];
        }
        product[s] = value;
        least = least < lowest ? least : lowest;
    }
    return (least >= least_ordinary || are_ordinary(size, messages, count)) &&
           fg_normalise_values(size, product) > 0;
}

static bool multiply_few(size_t size, const double *const *messages, size_t count,
                         double *product) {
    return FG_BY_STATES(multiply_few_of, size, messages, count, product);
}

static double relative_distance(size_t size, const double *old, const double *message) {
    double furthest = 0;
    for (size_t s = 0; s < size; s++) {
        const double a = old[s];
        const double b = message[s];
        if (a != b) {
            const double gap = a >= 0 && b >= 0 ? fabs(a - b) / (a + b)
                                                : fabs(fg_log_of_weight(a) - fg_log_of_weight(b));
            furthest = gap > furthest ? gap : furthest;
        }
    }
    return furthest < 1 ? furthest : 1;
}

/* The larger of the move in a probability and, to first order, the move that it makes in the
 * belief: a small probability matters if the cavity favours its state. */
FG_INLINE double distance_of(size_t size, const double *cavity, const double *old,
                             const double *message) {
    double overlap = 0;
    FG_EACH_STATE(s, size) {
        overlap += fg_larger(cavity[s], 0) * fg_larger(old[s], 0);
    }
    if (overlap < 1e-80) {
        return relative_distance(size, old, message);
    }
    double furthest = 0;
    FG_EACH_STATE(s, size) {
        const double gap = fabs(fg_larger(old[s], 0) - fg_larger(message[s], 0));
        furthest = fg_larger(gap * fg_larger(cavity[s], overlap), furthest);
    }
    return furthest < overlap ? furthest / overlap : 1;
}

static double distance(void *self, size_t size, const double *cavity, const double *old,
                       const double *message) {
    (void)self;
    return cavity ? FG_BY_STATES(distance_of, size, cavity, old, message)
                  : relative_distance(size, old, message);
}

static void damp(void *self, size_t size, double share, const double *old, double *message) {
    (void)self;
    if (fg_any_faint(size, old) || fg_any_faint(size, message)) {
        for (size_t s = 0; s < size; s++) {
            message[s] = message[s] == 0 ? -INFINITY
                                         : fg_log_add(log(share) + fg_log_of_weight(old[s]),
                                                      log1p(-share) + fg_log_of_weight(message[s]));
        }
        fg_normalise_logs(size, message);
        return;
    }
    for (size_t s = 0; s < size; s++) {
        message[s] = message[s] == 0 ? 0 : share * old[s] + (1 - share) * message[s];
    }
    fg_normalise_values(size, message);
}

static double weigh(void *self, size_t size, const double *message) {
    (void)self;
    (void)size;
    (void)message;
    return 0;
}

static void give_marginal(void *opened, uint32_t node, const double *belief) {
    fg_discrete_terms *self = opened;
    const size_t size = self->network->sizes[node];
    for (size_t s = 0; s < size; s++) {
        self->out[s] = fg_value_of_weight(belief[s]);
    }
    fg_give_probs(self->component, node, self->out);
}

const fg_message_algebra fg_discrete_algebra = {
    .width = width,
    .flatten = flatten,
    .log_of_flat = log_of_flat,
    .open = fg_discrete_open,
    .keep = fg_discrete_keep,
    .work = fg_discrete_work,
    .multiply_few = multiply_few,
    .multiply = multiply,
    .send = fg_discrete_send,
    .distance = distance,
    .damp = damp,
    .weigh = weigh,
    .weigh_term = fg_discrete_weigh_term,
    .give_marginal = give_marginal,
    .give_adjoints = fg_discrete_give_adjoints,
};
