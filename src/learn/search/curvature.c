#include "learn/search/curvature.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "factors/loss.h"
#include "infer/forms/bends.h"
#include "infer/forms/formulas.h"
#include "infer/forms/operands.h"
#include "infer/forms/stretches.h"
#include "infer/lowering/states.h"
#include "infer/neural/staged.h"
#include "learn/search/predictor.h"
#include "learn/structure/structure.h"
#include "math/dense.h"

/* It covers no more than this, nor so many that the squares that it and a metric hold would take a
 * quarter of the memory allowed. */
enum { MOST_COVERED = 5000, SQUARES_HELD = 8 };

/* What one branch has summed. */
typedef struct {
    fg_block sum; /* the upper triangle, once the branch has had rows */
    fg_bends bends;
    bool has_turned; /* the sign of some h */
} share;

typedef struct {
    const fg_space *space;
    fg_problem problem;
    bool *covered;            /* by variable */
    size_t *readers;          /* by variable: how many arguments it is in */
    const fg_point *searcher; /* or NULL, for the true Hessian */
    fg_curvature *curvature;
    int route;        /* of the factor at hand */
    fg_rows outcomes; /* its own, if some are missing */
    share shares[FG_BRANCHES];
} finder;

/* Which parameters it covers */

static bool is_covered(const finder *f, const fg_argument *argument) {
    return argument->source == FG_FROM_VARIABLE && f->covered[argument->reference.variable];
}

/* The argument in a channel that is, or is the formula that reads, the one with this index. */
static int channel_argument(const fg_factor *factor, int index) {
    for (int i = 0; factor->arguments[index].in_formula && i < factor->argument_count; i++) {
        const fg_argument *formula = &factor->arguments[i];
        if (index >= formula->first_input && index < formula->first_input + formula->input_count) {
            return i;
        }
    }
    return index;
}

enum { NO_ROUTE = -1, MANY_ROUTES = -2 };

static bool has_energy(const fg_factor *factor) {
    return factor && factor->type->role != FG_ROLE_OPTIMISER && factor->type->role != FG_ROLE_DATA;
}

/* The one argument through which a factor reads what is covered. */
static int route_of(const finder *f, const fg_factor *factor) {
    int route = NO_ROUTE;
    for (int i = 0; has_energy(factor) && i < factor->argument_count; i++) {
        if (is_covered(f, &factor->arguments[i])) {
            const int through = channel_argument(factor, i);
            route = route == NO_ROUTE || route == through ? through : MANY_ROUTES;
        }
    }
    return route;
}

static void count_readers(const finder *f) {
    for (size_t id = 0; id < fg_factor_slots(f->problem.graph); id++) {
        const fg_factor *factor = fg_factor_at(f->problem.graph, id);
        for (int i = 0; has_energy(factor) && i < factor->argument_count; i++) {
            if (factor->arguments[i].source == FG_FROM_VARIABLE) {
                f->readers[factor->arguments[i].reference.variable]++;
            }
        }
    }
}

/* Whether each row that lacks its outcome sums to one, and so has no curvature. */
static bool may_skip_gaps(const finder *f, const fg_batch *batch) {
    const fg_argument *outcome = batch->factor->arguments;
    const fg_rows values = batch->operands->values;
    const size_t variable = outcome->reference.variable;
    bool may = fg_is_directed(batch->factor) && values.stride > 0 && f->readers[variable] == 1 &&
               !fg_has_likelihood(f->problem.graph, variable);
    for (size_t row = 0; may && outcome->size > 1 && row < batch->count; row++) {
        may = fg_count_nan(outcome->size, fg_row(values, row)) % outcome->size == 0;
    }
    return may;
}

static bool is_loss(const fg_factor *factor) {
    return factor->type->role == FG_ROLE_LOSS;
}

/* With fewer, its J may leave directions out. */
static bool has_ample_rows(const finder *f, const fg_factor *factor) {
    size_t numbers = 0;
    for (int i = 0; i < factor->argument_count; i++) {
        numbers += is_covered(f, &factor->arguments[i]) ? factor->arguments[i].size : 0;
    }
    return factor->count >= 2 * numbers;
}

static fg_status is_regression(const finder *f, const fg_factor *factor, int route, bool *is) {
    const bool is_formula = route >= 0 && factor->arguments[route].source == FG_FROM_FORMULA;
    const bool is_density = factor->type->role == FG_ROLE_DENSITY;
    *is = is_density ? route >= 0
                     : is_formula && f->searcher && is_loss(factor) && has_ample_rows(f, factor);
    fg_batch batch;
    FG_TRY(*is ? fg_load_batch(&f->problem, factor, &batch) : FG_OK);
    for (int i = 0; *is && i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        *is = argument->source != FG_FROM_VARIABLE || batch.operands[i].known ||
              (i == 0 && is_density && may_skip_gaps(f, &batch));
        if (is_covered(f, argument)) {
            *is = !argument->by_state && (!argument->in_formula || argument->reference.single);
            batch.operands[i].known = false;
        }
    }
    fg_dependence dependence = {.affine = true};
    FG_TRY(*is && is_formula && !fg_is_kinked_loss(factor)
               ? fg_dependence_of(&batch, route, f->problem.arena, &dependence)
               : FG_OK);
    *is &= dependence.affine;
    return FG_OK;
}

/* A factor that passes still does once others have uncovered some of its parameters. */
static fg_status uncover_the_rest(const finder *f) {
    count_readers(f);
    for (size_t id = 0; id < fg_factor_slots(f->problem.graph); id++) {
        const fg_factor *factor = fg_factor_at(f->problem.graph, id);
        const int route = route_of(f, factor);
        bool passes = true;
        FG_TRY(fg_spend(f->problem.context, 50));
        FG_TRY(route == NO_ROUTE ? FG_OK : is_regression(f, factor, route, &passes));
        for (int i = 0; !passes && i < factor->argument_count; i++) {
            if (is_covered(f, &factor->arguments[i])) {
                f->covered[factor->arguments[i].reference.variable] = false;
            }
        }
    }
    return FG_OK;
}

static void number_places(const finder *f) {
    fg_curvature *curvature = f->curvature;
    curvature->count = 0;
    FG_EACH_BLOCK(block, f->space) {
        for (size_t i = block->first; i < block->first + block->size; i++) {
            curvature->index_of[i] =
                f->covered[block->variable->id] ? curvature->count++ : FG_UNCOVERED;
        }
    }
}

/* Summing the rows */

/* Where the numbers that a row reads of a covered argument begin. */
static size_t first_index(const finder *f, const fg_argument *argument, size_t row) {
    const fg_reference *reference = &argument->reference;
    return f->curvature->index_of[f->space->block_of[reference->variable]->first] +
           fg_element(reference, reference->single ? 0 : row) * argument->size;
}

/* Of a parameter that is the argument itself, whose J picks it out. */
static void add_directly(const finder *f, const fg_stretch *stretch, const share *own) {
    const fg_argument *argument = &stretch->batch.factor->arguments[f->route];
    const size_t n = argument->size;
    for (size_t row = 0; row < stretch->batch.count; row++) {
        const size_t first = first_index(f, argument, stretch->first + row);
        for (size_t i = 0; i < n; i++) {
            fg_axpy(n, 1, own->bends.bends + (row * n + i) * n,
                    fg_block_row(own->sum, first + i) + first);
        }
    }
}

static fg_status add_through_formula(const finder *f, const fg_stretch *stretch, const share *own) {
    const fg_batch *batch = &stretch->batch;
    const fg_argument *formula = &batch->factor->arguments[f->route];
    const size_t count = (size_t)formula->input_count;
    fg_predictor_input *inputs = FG_TAKE(stretch->scratch, fg_predictor_input, count);
    FG_TRY(stretch->scratch->status);
    for (int i = 0; i < formula->input_count; i++) {
        const fg_argument *input = &batch->factor->arguments[formula->first_input + i];
        inputs[i] = (fg_predictor_input){batch->operands[formula->first_input + i].values,
                                         is_covered(f, input) ? input->size : 0,
                                         is_covered(f, input) ? first_index(f, input, 0) : 0};
    }
    const fg_predictor_rows rows = {formula->formula, inputs, count, batch->count,
                                    own->bends.bends};
    return fg_add_predictor_rows(stretch->context, &rows, stretch->scratch, own->sum);
}

/* On average, and over any kinks, a loss bends by about one over its mean size. */
static fg_status smooth_bends(const finder *f, const fg_stretch *stretch, fg_bends *bends) {
    const fg_factor *factor = stretch->batch.factor;
    const size_t size = factor->arguments[f->route].size;
    const double bend = (double)factor->count / fabs(f->searcher->objective);
    bends->bends = FG_ZEROS(stretch->scratch, double, stretch->batch.count *size *size);
    FG_TRY(stretch->scratch->status);
    for (size_t i = 0; i < stretch->batch.count * size; i++) {
        bends->bends[i * size + i % size] = isnormal(bend) ? bend : 1;
    }
    return FG_OK;
}

static fg_status add_stretch(void *user, const fg_stretch *stretch) {
    finder *f = user;
    share *own = &f->shares[stretch->branch];
    const fg_argument *argument = &stretch->batch.factor->arguments[f->route];
    FG_TRY(is_loss(stretch->batch.factor) ? smooth_bends(f, stretch, &own->bends)
                                          : fg_find_bends(stretch->context, &stretch->batch,
                                                          f->route, stretch->scratch, &own->bends));
    const size_t square = argument->size * argument->size;
    for (size_t row = 0; f->outcomes.data && row < stretch->batch.count; row++) {
        if (isnan(*fg_row(f->outcomes, stretch->first + row))) {
            fg_fill(square, 0, own->bends.bends + row * square);
        }
    }
    for (size_t row = 0; f->searcher && argument->size == 1 && row < stretch->batch.count; row++) {
        if (own->bends.bends[row] < 0) {
            own->bends.bends[row] *= -1;
            own->has_turned = true;
        }
    }
    if (argument->source == FG_FROM_FORMULA) {
        return add_through_formula(f, stretch, own);
    }
    add_directly(f, stretch, own);
    return FG_OK;
}

/* Another row's outcome stands in for each that is missing, until their h is zeroed. */
static fg_status fill_gaps(finder *f, const fg_batch *batch) {
    const fg_argument *outcome = batch->factor->arguments;
    const size_t size = outcome->size;
    f->outcomes = (fg_rows){0};
    if (outcome->source != FG_FROM_VARIABLE || batch->operands->known) {
        return FG_OK;
    }
    f->outcomes = batch->operands->values;
    double *filled = FG_TAKE(f->problem.arena, double, batch->count *size);
    FG_TRY(f->problem.arena->status);
    size_t spare = 0;
    while (spare + 1 < batch->count && isnan(*fg_row(f->outcomes, spare))) {
        spare++;
    }
    for (size_t row = 0; row < batch->count; row++) {
        const size_t source = isnan(*fg_row(f->outcomes, row)) ? spare : row;
        memcpy(filled + row * size, fg_row(f->outcomes, source), size * sizeof *filled);
    }
    *batch->operands = (fg_operand){.values = {filled, size}, .known = true};
    return isnan(*filled) ? FG_INVALID
                          : fg_spend(f->problem.context, (double)(batch->count * size));
}

static fg_status add_factor(finder *f, const fg_factor *factor) {
    const size_t count = f->curvature->count;
    const size_t stride = fg_padded(count) + FG_MAX_WIDTH;
    fg_batch batch;
    FG_TRY(fg_load_batch(&f->problem, factor, &batch));
    FG_TRY(fill_gaps(f, &batch));
    f->curvature->is_altered |= is_loss(factor);
    for (share *own = f->shares; own < f->shares + (fg_is_long(&batch) ? FG_BRANCHES : 1); own++) {
        own->bends.step = 0;
        if (!own->sum.data) {
            own->sum = (fg_block){FG_ZEROS(f->problem.arena, double, count *stride), stride};
        }
    }
    FG_TRY(f->problem.arena->status);
    return fg_for_stretches(f->problem.context, &batch, add_stretch, f);
}

static void join_shares(const finder *f) {
    fg_curvature *curvature = f->curvature;
    const size_t n = curvature->count;
    for (const share *own = f->shares; own < f->shares + FG_BRANCHES && own->sum.data; own++) {
        curvature->is_altered |= own->has_turned;
        for (size_t i = 0; i < n; i++) {
            fg_axpy(n - i, 1, fg_block_row(own->sum, i) + i, curvature->matrix + i * (n + 1));
        }
    }
}

static bool is_affordable(const fg_context *context, size_t count) {
    return count <= MOST_COVERED &&
           SQUARES_HELD * count * count * sizeof(double) <= fg_budget_limit(context->budget) / 4;
}

static fg_status sum_factors(finder *f, fg_arena *arena) {
    fg_curvature *curvature = f->curvature;
    FG_TRY(fg_load_states(&f->problem, f->problem.arena));
    FG_TRY(uncover_the_rest(f));
    number_places(f);
    FG_TRY(is_affordable(f->problem.context, curvature->count) ? FG_OK : FG_INVALID);
    curvature->matrix = FG_ZEROS(arena, double, curvature->count * curvature->count);
    FG_TRY(arena->status);
    for (size_t id = 0; curvature->count > 0 && id < fg_factor_slots(f->problem.graph); id++) {
        const fg_factor *factor = fg_factor_at(f->problem.graph, id);
        f->route = route_of(f, factor);
        FG_TRY(f->route == NO_ROUTE ? FG_OK : add_factor(f, factor));
    }
    join_shares(f);
    return FG_OK;
}

/* Whether the objective is the free energy of its one graph, with nothing besides. */
static bool is_one_graph(const fg_objective *o) {
    return o->cases.count == 1 && o->cases.all->weight == 1 && !o->cases.all->data &&
           !o->graphs.free && !o->outside && !o->statistics && !fg_has_stages(o->graphs.whole);
}

static bool is_candidate(const fg_parameter_block *block, const double *scales) {
    return block->in_formula && block->is_plain && block->size > 0 && scales[block->first] > 0;
}

static fg_status find(fg_objective *o, const double *values, const double *scales,
                      const fg_point *searcher, fg_arena *scratch, fg_curvature *curvature) {
    const size_t variables = fg_variable_slots(o->graphs.whole);
    *curvature = (fg_curvature){.index_of = FG_TAKE(&o->for_curvature, size_t, o->space.size)};
    finder f = {.space = &o->space,
                .problem = {.context = o->context, .arena = scratch, .query = &o->query},
                .covered = FG_ZEROS(scratch, bool, variables),
                .readers = FG_ZEROS(scratch, size_t, variables),
                .searcher = searcher,
                .curvature = curvature};
    FG_TRY(o->for_curvature.status);
    FG_TRY(scratch->status);
    bool any = false;
    FG_EACH_BLOCK(block, &o->space) {
        any |= f.covered[block->variable->id] = is_candidate(block, scales);
    }
    fg_status status = FG_INVALID;
    if (any && is_one_graph(o)) {
        status = fg_place_values(o, o->graphs.whole, values, scratch, &f.problem.graph);
        status = status == FG_OK ? sum_factors(&f, &o->for_curvature) : status;
        fg_graph_release(f.problem.graph);
    }
    if (status == FG_INVALID) { /* the differences have to do it all */
        memset(f.covered, 0, variables * sizeof *f.covered);
        number_places(&f);
    }
    return status == FG_INVALID ? FG_OK : status;
}

/* The last that was found. A search ends by looking at the point where standard errors are wanted.
 */
struct fg_curvature_memo {
    const double *values, *scales;
    bool is_for_search;
    fg_curvature found;
};

static bool answers(const struct fg_curvature_memo *memo, const fg_space *space,
                    const double *values, const double *scales, bool is_for_search) {
    bool does = memo && (is_for_search == memo->is_for_search ||
                         (memo->is_for_search && !memo->found.is_altered));
    FG_EACH_BLOCK(block, space) {
        does = does && is_candidate(block, scales) == is_candidate(block, memo->scales);
    }
    for (size_t i = 0; does && i < space->size; i++) {
        does = values[i] == memo->values[i];
    }
    return does;
}

static fg_status recall_or_find(fg_objective *o, const double *values, const double *scales,
                                const fg_point *searcher, fg_curvature *curvature) {
    if (answers(o->curvature, &o->space, values, scales, searcher != NULL)) {
        *curvature = o->curvature->found;
        return FG_OK;
    }
    fg_arena *kept = &o->for_curvature;
    o->curvature = NULL;
    fg_arena_free(kept);
    fg_arena scratch;
    fg_arena_init(&scratch, o->context);
    const fg_status status = find(o, values, scales, searcher, &scratch, curvature);
    fg_arena_free(&scratch);
    FG_TRY(status);
    const struct fg_curvature_memo memo = {
        fg_arena_copy(kept, values, o->space.size, sizeof *values),
        fg_arena_copy(kept, scales, o->space.size, sizeof *scales), searcher != NULL, *curvature};
    o->curvature = fg_arena_copy(kept, &memo, 1, sizeof memo);
    return kept->status;
}

fg_status fg_find_curvature(fg_objective *o, const double *values, const double *scales,
                            fg_curvature *curvature) {
    return recall_or_find(o, values, scales, NULL, curvature);
}

fg_status fg_find_search_curvature(fg_objective *o, const fg_point *point, const double *scales,
                                   fg_curvature *curvature) {
    return recall_or_find(o, point->values, scales, point, curvature);
}
