/* Shaping Gaussian messages, which are equations A x = b (gaussian/equations.h).
 *
 * As a point, a message is its shift A' b with each column of A scaled to length 1: roughly, its
 * mean in standard deviations. Moving it changes b alone, as a precision might turn negative. A
 * message with hard equations does not move. */
#include <math.h>
#include <string.h>

#include "infer/bp/gaussian/terms.h"
#include "infer/bp/shaping/algebra.h"
#include "math/dense.h"

static void raise_to(size_t size, double power, const double *message, double *raised) {
    memmove(raised, message, fg_gaussian_width(size) * sizeof *raised);
    const fg_gaussian_message it = fg_read_gaussian(size, raised);
    fg_scale((it.count - it.hard) * (size + 1), sqrt(power), raised + it.hard * (size + 1));
}

/* Of one component, with the others held at zero. */
typedef struct {
    double precision, shift;
    bool exact; /* those are of hard equations */
} section;

static section section_of(size_t size, const double *message, size_t component) {
    const fg_gaussian_message it = fg_read_gaussian(size, message);
    section found = {0};
    for (size_t i = 0; i < (found.exact ? it.hard : it.count); i++) {
        const double *row = message + i * (size + 1);
        found.precision += row[component] * row[component];
        found.shift += row[component] * row[size];
        found.exact = i < it.hard && found.precision > 0;
    }
    return found;
}

static double mean(size_t size, const double *message) {
    double sum = 0;
    for (size_t j = 0; j < size; j++) {
        const section it = section_of(size, message, j);
        sum += it.precision > 0 ? it.shift / it.precision : 0;
    }
    return sum / (double)size;
}

static double certainty(size_t size, const double *message) {
    double sum = 0;
    for (size_t j = 0; j < size; j++) {
        const section it = section_of(size, message, j);
        sum += it.exact ? 1 : it.precision / (1 + it.precision);
    }
    return sum / (double)size;
}

/* One soft equation in one unknown, whose point is just its b. */
static bool is_soft_scalar(size_t size, const double *message) {
    return size == 1 && message[0] > 0;
}

static void locate(size_t size, const double *message, double *point) {
    if (is_soft_scalar(size, message)) {
        point[0] = message[1];
        return;
    }
    const bool moves = fg_read_gaussian(size, message).hard == 0;
    for (size_t j = 0; j < size; j++) {
        const section it = section_of(size, message, j);
        point[j] = moves && it.precision > 0 ? it.shift / sqrt(it.precision) : 0;
    }
}

/* With S the scaled A, the change in b that comes nearest is inverse(S S') S (the step). */
static void move(size_t size, const double *point, double *scratch, double *message) {
    if (is_soft_scalar(size, message)) {
        message[1] = point[0];
        return;
    }
    const fg_gaussian_message it = fg_read_gaussian(size, message);
    const size_t count = it.hard == 0 ? it.count : 0;
    double *column = scratch;
    double *change = column + count;
    double *gram = change + count;
    fg_fill(count * (count + 1), 0, change);
    for (size_t j = 0; j < size && count > 0; j++) {
        const section own = section_of(size, message, j);
        const double scale = own.precision > 0 ? 1 / sqrt(own.precision) : 0;
        for (size_t i = 0; i < count; i++) {
            column[i] = scale * message[i * (size + 1) + j];
            change[i] += column[i] * (point[j] - scale * own.shift);
            for (size_t k = 0; k <= i; k++) {
                gram[k * count + i] = gram[i * count + k] += column[i] * column[k];
            }
        }
    }
    if (!fg_cholesky(count, gram)) {
        return;
    }
    fg_solve_factored(count, gram, 1, change);
    for (size_t i = 0; i < count; i++) {
        message[i * (size + 1) + size] += change[i];
    }
}

static fg_status find_local_beliefs(const fg_passing *passing, fg_arena *arena, double **local) {
    const fg_network *network = passing->network;
    const fg_message_algebra *algebra = passing->algebra;
    for (uint32_t node = 0; node < network->node_count; node++) {
        local[node] = FG_TAKE(arena, double, algebra->width(network->sizes[node]));
        FG_TRY(arena->status);
        fg_passing_start_product(passing, node, local[node]);
    }
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t node = network->edge_node[network->first_edge[term]];
        if (fg_arity(network, term) > 1) {
            continue;
        }
        FG_TRY(fg_spend(passing->context, fg_work_of(passing, term)));
        if (!algebra->send(passing->self, term, local[node], passing->proposals) ||
            !algebra->multiply(passing->self, network->sizes[node], local[node], passing->proposals,
                               local[node], NULL)) {
            return fg_passing_contradiction(passing, term);
        }
    }
    return FG_OK;
}

static fg_status find_transfers(const fg_edge_survey *survey, fg_arena *arena) {
    const fg_passing *passing = survey->passing;
    const fg_network *network = passing->network;
    const size_t unknowns = 2 * survey->most_freedom;
    double **local = FG_TAKE(arena, double *, network->node_count);
    double *scratch = fg_arena_take(arena, unknowns, (unknowns + 2) * sizeof(double));
    FG_TRY(arena->status);
    FG_TRY(find_local_beliefs(passing, arena, local));
    for (uint32_t node = 0; node < network->node_count; node++) {
        survey->certainty[node] = certainty(network->sizes[node], local[node]);
    }
    for (uint32_t edge = 0; edge < passing->edge_count; edge++) {
        const uint32_t term = survey->edge_term[edge];
        if (survey->transfers[edge]) {
            FG_TRY(fg_spend(passing->context, fg_work_of(passing, term)));
            fg_gaussian_transfer(passing->self, term, edge > network->first_edge[term],
                                 local[network->edge_node[edge]], scratch, survey->transfers[edge]);
        }
    }
    return FG_OK;
}

const fg_shaping_algebra fg_gaussian_shaping = {
    .raise = raise_to,
    .mean = mean,
    .certainty = certainty,
    .locate = locate,
    .move = move,
    .find_transfers = find_transfers,
};
