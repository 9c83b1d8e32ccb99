#include "learn/statistics.h"

#include <math.h>
#include <string.h>

#include "factors/input.h"
#include "graph/index.h"
#include "math/dense.h"

/* The vector's head. Then come two parts, of the cases and of the penalties, each of which is an
 * objective, a free energy and a gradient. */
enum { CASES, FINGERPRINT, CONTRASTIVE, HEAD };
enum { OBJECTIVE, FREE_ENERGY, GRADIENT };

static size_t part_length(const fg_space *space) {
    return GRADIENT + space->size;
}

/* Of the values that the graph sees: small enough that its multiples add up exactly. */
static fg_status find_fingerprint(const fg_objective *o, double *fingerprint) {
    uint64_t hash = 0;
    FG_EACH_BLOCK(block, &o->space) {
        if (!block->parameter->seen) {
            return FG_FAIL(&o->context->error, FG_INVALID,
                           "the parameter \"%s\" has no value, and its default start would differ "
                           "with the cases; give it an `init`, or set it",
                           block->variable->name);
        }
        const fg_value seen = fg_tensor(block->parameter->seen, 1, &block->size);
        hash = 31 * hash + fg_hash_value(&seen);
    }
    *fingerprint = (double)(hash % 1000003);
    return FG_OK;
}

static fg_status add_part(fg_objective *o, unsigned wanted, double weight, fg_point *point,
                          double *part) {
    FG_TRY(fg_evaluate(o, FG_WITH_GRADIENT | wanted, point));
    if (isinf(point->objective)) {
        o->context->error = o->obstacle;
        return o->obstacle.status;
    }
    part[OBJECTIVE] += weight * point->objective;
    part[FREE_ENERGY] += weight * point->free_energy;
    fg_axpy(o->space.size, weight, point->gradient, part + GRADIENT);
    return FG_OK;
}

static fg_status gather(fg_objective *o, fg_arena *arena, fg_value *statistics) {
    const size_t length = HEAD + 2 * part_length(&o->space);
    double *vector = FG_ZEROS(arena, double, length);
    *statistics = fg_stack(arena, vector, length, 0, NULL);
    fg_point point = fg_point_new(o);
    FG_TRY(arena->status);
    FG_TRY(o->arena->status);
    FG_TRY(find_fingerprint(o, &vector[FINGERPRINT]));
    FG_EACH_BLOCK(block, &o->space) {
        memcpy(point.values + block->first, block->parameter->seen, block->size * sizeof(double));
    }
    for (size_t i = 0; i < o->cases.count; i++) {
        vector[CASES] += o->cases.all[i].weight;
    }
    vector[FINGERPRINT] *= vector[CASES];
    vector[CONTRASTIVE] = o->fault != NULL;
    FG_TRY(add_part(o, FG_WITHOUT_PENALTIES, 1, &point, vector + HEAD));
    if (!o->graphs.bare) {
        return FG_OK;
    }
    double *penalties = vector + HEAD + part_length(&o->space);
    o->cases.count = 1; /* any one case shows what they add */
    FG_TRY(add_part(o, 0, vector[CASES], &point, penalties));
    return add_part(o, FG_WITHOUT_PENALTIES, -vector[CASES], &point, penalties);
}

fg_status fg_gather_statistics(fg_context *context, const fg_graph *graph,
                               const fg_train_options *options, fg_arena *arena,
                               fg_value *statistics) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    fg_objective objective;
    fg_status status = fg_objective_init(context, graph, options, &scratch, &objective);
    if (status == FG_OK) {
        status = gather(&objective, arena, statistics);
    }
    fg_objective_free(&objective);
    fg_arena_free(&scratch);
    return status;
}

static fg_status check_sum(const fg_objective *o, const fg_train_options *options) {
    fg_error *error = &o->context->error;
    const fg_value *sum = options->statistics;
    if (options->steps != 1 || options->cases || options->learn ||
        (options->restarts > 0 && options->restarts != FG_RESTARTS_AS_NEEDED) ||
        options->standard_errors) {
        return FG_FAIL(error, FG_INVALID,
                       "`statistics` give one step, without `cases`, `learn`, `restarts` or "
                       "`standard_errors`");
    }
    const size_t length = HEAD + 2 * part_length(&o->space);
    if (sum->kind != FG_TENSOR || sum->rank != 1 || sum->length != length ||
        !fg_all_finite(length, sum->numbers) || sum->numbers[CASES] < 1) {
        return FG_FAIL(error, FG_INVALID, "expected a sum of this graph's statistics: %zu numbers",
                       length);
    }
    double fingerprint;
    FG_TRY(find_fingerprint(o, &fingerprint));
    return sum->numbers[FINGERPRINT] == fingerprint * sum->numbers[CASES]
               ? FG_OK
               : FG_FAIL(error, FG_INVALID,
                         "some of these statistics were gathered at other parameters");
}

fg_status fg_accept_statistics(fg_objective *o, const fg_train_options *options,
                               const char **fault) {
    FG_TRY(fg_in_field(&o->context->error, "statistics", check_sum(o, options)));
    o->statistics = options->statistics->numbers;
    *fault =
        o->statistics[CONTRASTIVE] > 0 ? "the graph that gave the statistics is not safe" : NULL;
    return FG_OK;
}

void fg_read_statistics(const fg_objective *o, fg_point *point) {
    const double *cases = o->statistics + HEAD;
    const double *penalties = cases + part_length(&o->space);
    const double share = 1 / o->statistics[CASES];
    point->objective = cases[OBJECTIVE] + share * penalties[OBJECTIVE];
    point->free_energy = cases[FREE_ENERGY] + share * penalties[FREE_ENERGY];
    memcpy(point->gradient, cases + GRADIENT, o->space.size * sizeof(double));
    fg_axpy(o->space.size, share, penalties + GRADIENT, point->gradient);
    point->report =
        (fg_report){.method = "statistics", .converged = true, .free_energy = "before_step"};
}
