/* The algebra of Gaussian messages, as systems of equations (equations.h). */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/bp/algebra.h"
#include "infer/bp/gaussian/equations.h"
#include "infer/bp/gaussian/scalars.h"
#include "infer/bp/gaussian/terms.h"
#include "math/dense.h"

/* Past this, squares and their sums would soon overflow. */
static const double diverged = 1e120;

/* A mean is compared with its standard deviation, or with this share of its size if that is more.
 */
static const double mean_share = 1e-3;

static void flatten(size_t size, double *message) {
    fg_fill(fg_gaussian_width(size), 0, message);
}

static double log_of_flat(size_t size) {
    (void)size;
    return 0;
}

static fg_system *system_of(fg_gaussian_terms *self, size_t size, const double *message) {
    fg_system_clear(&self->node_system, size);
    fg_system_add_message(&self->node_system, message, 0, size);
    return &self->node_system;
}

static inline bool multiply_few(size_t size, const double *const *messages, size_t count,
                                double *product) {
    fg_scalar_information sum = {0};
    for (size_t i = 0; i < count; i++) {
        if (size > 1 || !fg_is_ordinary(messages[i])) {
            return false;
        }
        fg_add_information(1, messages[i], &sum);
    }
    fg_put_information(sum, product);
    return true;
}

static bool multiply(void *self, size_t size, const double *a, const double *b, double *product,
                     double *log_scale) {
    const double clash = a[0] * b[1] - b[0] * a[1]; /* of scalars: what a rotation leaves over */
    if (multiply_few(size, (const double *[]){a, b}, 2, product)) {
        if (log_scale) {
            *log_scale = clash == 0 ? 0 : -(clash / product[0]) * (clash / product[0]) / 2;
        }
        return true;
    }
    fg_system *system = system_of(self, size, a);
    fg_system_add_message(system, b, 0, size);
    return fg_system_to_message(system, product, log_scale);
}

/* Entry (i, j) of [a b]' [a b] over the hard equations or the soft ones. For soft ones that is the
 * precision, with the shift as its last column. Unlike the equations, it is unique. */
static double gram(const fg_gaussian_message *message, size_t size, bool hard, size_t i, size_t j) {
    const size_t end = hard ? message->hard : message->count;
    double sum = 0;
    for (size_t row = hard ? 0 : message->hard; row < end; row++) {
        sum += message->numbers[row * (size + 1) + i] * message->numbers[row * (size + 1) + j];
    }
    return sum;
}

static double gram_distance(fg_gaussian_terms *self, size_t size, bool hard,
                            const fg_gaussian_message *cavity, const fg_gaussian_message *a,
                            const fg_gaussian_message *b) {
    double *unit = self->mean; /* one over each component's standard deviation, roughly */
    for (size_t i = 0; i < size; i++) {
        const double beside = gram(cavity, size, hard, i, i);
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

/* gram_distance, for ordinary scalars. */
static double scalar_distance(const double *cavity, const double *old, const double *message) {
    const double before = old[0] * old[0];
    const double after = message[0] * message[0];
    const double all = before + after + (cavity ? cavity[0] * cavity[0] : 0);
    if (all == 0) {
        return 0;
    }
    const double shift = old[0] * old[1];
    const double in_precision = fabs(after - before) / all;
    const double in_mean =
        fabs(message[0] * message[1] - shift) / (sqrt(all) + mean_share * fabs(shift));
    const double furthest = in_precision > in_mean ? in_precision : in_mean;
    return furthest < 1 ? furthest : 1;
}

static double distance(void *self, size_t size, const double *cavity, const double *old,
                       const double *message) {
    if (size == 1 && fg_is_ordinary(old) && fg_is_ordinary(message) &&
        (!cavity || fg_is_ordinary(cavity))) {
        return scalar_distance(cavity, old, message);
    }
    for (size_t i = 0; cavity && i < fg_gaussian_width(size); i++) {
        if (!(fabs(message[i]) < diverged)) {
            return INFINITY;
        }
    }
    const fg_gaussian_message a = fg_read_gaussian(size, old);
    const fg_gaussian_message b = fg_read_gaussian(size, message);
    if (a.hard != b.hard) {
        return 1;
    }
    const fg_gaussian_message none = {0};
    const fg_gaussian_message beside = cavity ? fg_read_gaussian(size, cavity) : none;
    const double soft = gram_distance(self, size, false, &beside, &a, &b);
    const double hard = b.hard > 0 ? gram_distance(self, size, true, &none, &a, &b) : 0;
    return fmin(fmax(soft, hard), 1);
}

/* Precisions and shifts are mixed. An old message with hard equations has none to mix. */
static void damp(void *opened, size_t size, double share, const double *old, double *message) {
    if (size == 1 && fg_is_ordinary(old) && fg_is_ordinary(message)) {
        fg_scalar_information sum = {0};
        fg_add_information(share, old, &sum);
        fg_add_information(1 - share, message, &sum);
        fg_put_information(sum, message);
        return;
    }
    fg_system *system = &((fg_gaussian_terms *)opened)->node_system;
    const fg_gaussian_message a = fg_read_gaussian(size, old);
    const fg_gaussian_message b = fg_read_gaussian(size, message);
    if (a.hard != b.hard) {
        return;
    }
    fg_system_clear(system, size);
    for (size_t i = 0; i < b.count; i++) {
        const double *row = message + i * (size + 1);
        fg_system_add(system, i < b.hard, i < b.hard ? 1 : sqrt(1 - share), row, 0, size,
                      row[size]);
    }
    for (size_t i = a.hard; i < a.count; i++) {
        const double *row = old + i * (size + 1);
        fg_system_add(system, false, sqrt(share), row, 0, size, row[size]);
    }
    fg_system_to_message(system, message, NULL);
}

static double weigh(void *self, size_t size, const double *message) {
    if (size == 1 && message[0] > 0) {
        return FG_LOG_TWO_PI / 2 - log(message[0]);
    }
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
    if (size == 1 && belief[0] > 0 && fg_is_ordinary(belief)) {
        fg_give_moments(self->component, node, &(double){belief[1] / belief[0]},
                        &(double){1 / (belief[0] * belief[0])}, 1);
        return;
    }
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

const fg_message_algebra fg_gaussian_algebra = {
    .width = fg_gaussian_width,
    .flatten = flatten,
    .log_of_flat = log_of_flat,
    .open = fg_gaussian_open,
    .keep = fg_gaussian_keep,
    .work = fg_gaussian_work,
    .multiply_few = multiply_few,
    .multiply = multiply,
    .send = fg_gaussian_send,
    .distance = distance,
    .damp = damp,
    .weigh = weigh,
    .weigh_term = fg_gaussian_weigh_term,
    .give_marginal = give_marginal,
    .give_adjoints = fg_gaussian_give_adjoints,
};
