/* The algebra of Gaussian messages, as systems of equations (equations.h). */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/bp/algebra.h"
#include "infer/bp/equations.h"
#include "infer/bp/gaussian_terms.h"
#include "math/dense.h"

/* Past this, squares and their sums would soon overflow. */
static const double diverged = 1e120;

/* A mean is compared with its standard deviation, or with this share of its size if that is more.
 */
static const double mean_share = 1e-3;

static const fg_gaussian_message *as_message(const double *numbers) {
    return (const fg_gaussian_message *)numbers;
}

static void flatten(size_t size, double *message) {
    fg_fill(fg_gaussian_width(size), 0, message);
}

static double log_of_flat(size_t size) {
    (void)size;
    return 0;
}

static fg_system *system_of(fg_gaussian_terms *self, size_t size, const double *message) {
    fg_system_clear(&self->node_system, size);
    fg_system_add_message(&self->node_system, as_message(message), 0, size);
    return &self->node_system;
}

static bool multiply(void *self, size_t size, const double *a, const double *b, double *product,
                     double *log_scale) {
    fg_system *system = system_of(self, size, a);
    fg_system_add_message(system, as_message(b), 0, size);
    return fg_system_to_message(system, (fg_gaussian_message *)product, log_scale);
}

/* Entry (i, j) of [a b]' [a b] over the hard equations or the soft ones. For soft ones that is the
 * precision, with the shift as its last column. Unlike the equations, it is unique. */
static double gram(const fg_gaussian_message *message, size_t size, bool hard, size_t i, size_t j) {
    const size_t end = (size_t)(hard ? message->hard : message->count);
    double sum = 0;
    for (size_t row = hard ? 0 : (size_t)message->hard; row < end; row++) {
        sum += message->numbers[row * (size + 1) + i] * message->numbers[row * (size + 1) + j];
    }
    return sum;
}

static double gram_distance(fg_gaussian_terms *self, size_t size, bool hard, const double *cavity,
                            const fg_gaussian_message *a, const fg_gaussian_message *b) {
    double *unit = self->mean; /* one over each component's standard deviation, roughly */
    for (size_t i = 0; i < size; i++) {
        const double beside = cavity ? gram(as_message(cavity), size, hard, i, i) : 0;
        unit[i] = sqrt(gram(a, size, hard, i, i) + gram(b, size, hard, i, i) + beside);
    }
    double furthest = 0;
    for (size_t i = 0; i < size; i++) {
        for (size_t j = i; j <= size; j++) {
            const double old = gram(a, size, hard, i, j);
            const double gap = fabs(gram(b, size, hard, i, j) - old);
            const double scale = j < size ? unit[i] * unit[j] : unit[i] + mean_share * fabs(old);
            furthest = gap > furthest * scale ? gap / scale : furthest;
        }
    }
    return furthest;
}

static double distance(void *self, size_t size, const double *cavity, const double *old,
                       const double *message) {
    const fg_gaussian_message *a = as_message(old);
    const fg_gaussian_message *b = as_message(message);
    for (size_t i = 0; cavity && i < (size_t)b->count * (size + 1); i++) {
        if (!(fabs(b->numbers[i]) < diverged)) {
            return INFINITY;
        }
    }
    if (a->hard != b->hard) {
        return 1;
    }
    const double soft = gram_distance(self, size, false, cavity, a, b);
    const double hard = b->hard > 0 ? gram_distance(self, size, true, NULL, a, b) : 0;
    return fmin(fmax(soft, hard), 1);
}

/* Precisions and shifts are mixed. An old message with hard equations has none to mix. */
static void damp(void *opened, size_t size, double share, const double *old, double *message) {
    fg_system *system = &((fg_gaussian_terms *)opened)->node_system;
    const fg_gaussian_message *a = as_message(old);
    fg_gaussian_message *b = (fg_gaussian_message *)message;
    if (a->hard != b->hard) {
        return;
    }

    fg_system_clear(system, size);
    for (size_t i = 0; i < (size_t)b->count; i++) {
        const double *row = b->numbers + i * (size + 1);
        const bool hard = i < (size_t)b->hard;
        fg_system_add(system, hard, hard ? 1 : sqrt(1 - share), row, 0, size, row[size]);
    }
    for (size_t i = (size_t)a->hard; i < (size_t)a->count; i++) {
        const double *row = a->numbers + i * (size + 1);
        fg_system_add(system, false, sqrt(share), row, 0, size, row[size]);
    }
    fg_system_to_message(system, b, NULL);
}

static double weigh(void *self, size_t size, const double *message) {
    fg_system *system = system_of(self, size, message);
    return fg_system_eliminate(system, 0, size) < size ? INFINITY : fg_system_log_volume(system);
}

/* A component is undetermined if it depends on an unknown that no equation settles. */
static bool is_determined(const fg_system *system, const double *sources) {
    size_t open = 0;
    for (size_t j = 0; j < system->unknowns; j++) {
        open += sources[j] != 0;
    }
    for (size_t i = 0; i < system->settled; i++) {
        open -= sources[system->equations[i].pivot] != 0;
    }
    return open == 0 && isfinite(fg_dot(system->unknowns, sources, sources));
}

static void give_marginal(void *opened, uint32_t node, const double *belief) {
    fg_gaussian_terms *self = opened;
    const size_t size = self->component->network->sizes[node];
    fg_system *system = system_of(self, size, belief);
    fg_system_eliminate(system, 0, size);
    fg_system_solve(system, self->solution);
    for (size_t i = 0; i < size; i++) {
        const double *sources = self->solution + i * (size + 1);
        self->mean[i] = is_determined(system, sources) ? sources[size] : NAN;
        for (size_t j = 0; j <= i; j++) {
            const double cov = fg_dot(size, sources, self->solution + j * (size + 1));
            self->cov[i * size + j] = self->cov[j * size + i] =
                isnan(self->mean[i] + self->mean[j]) ? NAN : cov;
        }
    }
    fg_give_moments(self->component, node, self->mean, self->cov, size);
}

const fg_algebra fg_gaussian_algebra = {
    .width = fg_gaussian_width,
    .flatten = flatten,
    .log_of_flat = log_of_flat,
    .open = fg_gaussian_open,
    .multiply = multiply,
    .send = fg_gaussian_send,
    .distance = distance,
    .damp = damp,
    .weigh = weigh,
    .weigh_term = fg_gaussian_weigh_term,
    .give_marginal = give_marginal,
    .give_adjoints = fg_gaussian_give_adjoints,
};
