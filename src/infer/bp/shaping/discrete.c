/* Shaping messages over discrete states, which are weights (discrete/weights.h). */
#include <float.h>

#include "base/memory.h"
#include "infer/bp/discrete/weights.h"
#include "infer/bp/shaping/algebra.h"
#include "math/dense.h"
#include "math/vector.h"

static void raise_to(size_t size, double power, const double *message, double *raised) {
    const bool cannot_overflow = fabs(power) < 3 && !fg_any_faint(size, message);
    for (size_t s = 0; s < size; s++) {
        if (cannot_overflow) {
            raised[s] = message[s] == 0 ? 0 : pow(message[s], power);
        } else {
            raised[s] = message[s] == 0 ? -INFINITY : power * fg_log_of_weight(message[s]);
        }
    }
    (cannot_overflow ? fg_normalise_values : fg_normalise_logs)(size, raised);
}

static double mean(size_t size, const double *message) {
    return fg_mean_state(size, message, 1);
}

static double certainty(size_t size, const double *message) {
    return fg_certainty(size, message, 1);
}

static void locate(size_t size, const double *message, double *point) {
    for (size_t s = 0; s < size; s++) {
        point[s] = fg_larger(message[s], 0);
    }
}

/* No probability falls below half of what it was, and a message with a faint one stays. */
static void move(size_t size, const double *point, double *scratch, double *message) {
    (void)scratch;
    if (fg_any_faint(size, message)) {
        return;
    }
    for (size_t s = 0; s < size; s++) {
        message[s] = point[s] > message[s] / 2 && message[s] > 0 ? point[s] : message[s] / 2;
    }
    fg_normalise_values(size, message);
}

/* Transfers */

/* In place, with a largest of 1 unless all are zero. */
static void values_of_logs(fg_isa isa, size_t count, double *numbers) {
    double high = -DBL_MAX;
    for (size_t i = 0; i < count; i++) {
        high = numbers[i] > high ? numbers[i] : high;
    }
    fg_exp_all(isa, count, numbers, -high, numbers);
}

static void add_unary(const fg_component *component, uint32_t term, size_t states, double *logs) {
    size_t stride;
    const fg_table_view view = fg_term_table(component, term, &stride);
    for (size_t s = 0; s < states; s++) {
        logs[s] += view.in_logs ? view.values[s * stride] : log(view.values[s * stride]);
    }
}

static fg_status find_local_beliefs(const fg_edge_survey *survey, fg_arena *arena, double **local) {
    const fg_network *network = survey->component->network;
    size_t total = 0;
    for (uint32_t node = 0; node < network->node_count; node++) {
        total += network->sizes[node];
    }
    double *numbers = FG_ZEROS(arena, double, total);
    FG_TRY(arena->status);
    FG_TRY(fg_spend(survey->component->problem->context, 15 * (double)total));
    for (uint32_t node = 0; node < network->node_count; numbers += network->sizes[node++]) {
        local[node] = numbers;
    }
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t node = network->edge_node[network->first_edge[term]];
        if (fg_arity(network, term) == 1) {
            add_unary(survey->component, term, network->sizes[node], local[node]);
        }
    }
    for (uint32_t node = 0; node < network->node_count; node++) {
        const size_t states = network->sizes[node];
        values_of_logs(survey->component->problem->context->isa, states, local[node]);
        const double sum = fg_sum(states, local[node]);
        fg_scale(states, sum > 0 ? 1 / sum : 0, local[node]);
        survey->certainty[node] = certainty(states, local[node]);
    }
    return FG_OK;
}

/* One way through a link's table, whose entries are in plain numbers. */
typedef struct {
    const double *values, *local; /* the second is the belief ahead */
    size_t ahead, behind;         /* states */
    size_t stride_ahead, stride_behind;
} crossing;

/* P(ahead | behind) for one state behind. It is flat if that state is impossible. */
static void condition(const crossing *way, size_t state, double *column) {
    const double *values = way->values + state * way->stride_behind;
    double sum = 0;
    for (size_t i = 0; i < way->ahead; i++) {
        sum += column[i] = values[i * way->stride_ahead] * way->local[i];
    }
    const bool possible = sum > DBL_MIN && sum < INFINITY;
    const double scale = possible ? 1 / sum : 0;
    for (size_t i = 0; i < way->ahead; i++) {
        column[i] = possible ? column[i] * scale : 1 / (double)way->ahead;
    }
}

/* A change in a belief sums to zero, so its last entry follows from the others. On those,
 * P(ahead | behind) acts as each of its columns less the last. */
static void fill_transfer(const crossing *way, double *columns, double *transfer) {
    double *last = columns + way->ahead;
    condition(way, way->behind - 1, last);
    for (size_t j = 0; j + 1 < way->behind; j++) {
        condition(way, j, columns);
        for (size_t i = 0; i + 1 < way->ahead; i++) {
            transfer[i * (way->behind - 1) + j] = columns[i] - last[i];
        }
    }
}

/* `room` holds the link's table and two of its columns. */
static void cross_link(const fg_edge_survey *survey, uint32_t term, double *const *local,
                       double *room) {
    const fg_network *network = survey->component->network;
    const uint32_t edge = network->first_edge[term];
    const uint32_t *nodes = network->edge_node + edge;
    const size_t rows = network->sizes[nodes[0]];
    const size_t columns = network->sizes[nodes[1]];
    size_t strides[2];
    const fg_table_view view = fg_term_table(survey->component, term, strides);
    for (size_t i = 0; i < rows; i++) {
        for (size_t j = 0; j < columns; j++) {
            room[i * columns + j] = view.values[i * strides[0] + j * strides[1]];
        }
    }
    if (view.in_logs) {
        values_of_logs(survey->component->problem->context->isa, rows * columns, room);
    }
    fill_transfer(&(crossing){room, local[nodes[0]], rows, columns, columns, 1},
                  room + rows * columns, survey->transfers[edge]);
    fill_transfer(&(crossing){room, local[nodes[1]], columns, rows, 1, columns},
                  room + rows * columns, survey->transfers[edge + 1]);
}

static fg_status find_transfers(const fg_edge_survey *survey, fg_arena *arena) {
    const fg_network *network = survey->component->network;
    const size_t states = survey->most_freedom + 1;
    double **local = FG_TAKE(arena, double *, network->node_count);
    double *room = fg_arena_take(arena, states, (states + 2) * sizeof(double));
    FG_TRY(arena->status);
    FG_TRY(find_local_beliefs(survey, arena, local));
    for (uint32_t term = 0; term < network->term_count; term++) {
        if (fg_arity(network, term) == 2) {
            FG_TRY(fg_spend(survey->component->problem->context, 8 * (double)(states * states)));
            cross_link(survey, term, local, room);
        }
    }
    return FG_OK;
}

const fg_shaping_algebra fg_discrete_shaping = {
    .raise = raise_to,
    .mean = mean,
    .certainty = certainty,
    .locate = locate,
    .move = move,
    .find_transfers = find_transfers,
};
