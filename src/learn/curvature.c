#include "learn/curvature.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/forms/bends.h"
#include "infer/forms/formulas.h"
#include "infer/forms/operands.h"
#include "infer/lowering/states.h"
#include "infer/neural/staged.h"
#include "learn/gram.h"
#include "math/dense.h"

enum { STRETCH = 2048 }; /* rows whose bends are found together */

typedef struct {
    const fg_space *space;
    fg_problem problem;
    bool *covered; /* by variable */
    bool convex;
    fg_curvature *curvature;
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

/* The one argument through which a factor reads what is covered. */
static int route_of(const finder *f, const fg_factor *factor) {
    int route = NO_ROUTE;
    const bool counts =
        factor && factor->type->role != FG_ROLE_OPTIMISER && factor->type->role != FG_ROLE_DATA;
    for (int i = 0; counts && i < factor->argument_count; i++) {
        if (is_covered(f, &factor->arguments[i])) {
            const int through = channel_argument(factor, i);
            route = route == NO_ROUTE || route == through ? through : MANY_ROUTES;
        }
    }
    return route;
}

static fg_status is_regression(const finder *f, const fg_factor *factor, int route, bool *is) {
    *is = route >= 0 && factor->type->role == FG_ROLE_DENSITY;
    fg_batch batch;
    FG_TRY(*is ? fg_load_batch(&f->problem, factor, &batch) : FG_OK);
    for (int i = 0; *is && i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        *is = argument->source != FG_FROM_VARIABLE || batch.operands[i].known;
        if (is_covered(f, argument)) {
            *is = !argument->by_state && (!argument->in_formula || argument->reference.single);
            batch.operands[i].known = false;
        }
    }
    fg_dependence dependence = {.affine = true};
    FG_TRY(*is && factor->arguments[route].source == FG_FROM_FORMULA
               ? fg_dependence_of(&batch, route, f->problem.arena, &dependence)
               : FG_OK);
    *is &= dependence.affine;
    return FG_OK;
}

/* A factor that passes still does once others have uncovered some of its parameters. */
static fg_status uncover_the_rest(const finder *f) {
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
static void add_directly(const finder *f, const fg_argument *argument, size_t first, size_t count,
                         const double *bends) {
    const size_t n = argument->size;
    const size_t side = f->curvature->count;
    for (size_t row = 0; row < count; row++) {
        double *corner = f->curvature->matrix + first_index(f, argument, first + row) * (side + 1);
        for (size_t i = 0; i < n; i++) {
            fg_axpy(n, 1, bends + (row * n + i) * n, corner + i * side);
        }
    }
}

static fg_status add_through_formula(const finder *f, const fg_batch *batch, int route,
                                     const double *bends, fg_arena *scratch) {
    const fg_argument *formula = &batch->factor->arguments[route];
    fg_gram_input *inputs = FG_TAKE(scratch, fg_gram_input, (size_t)formula->input_count);
    FG_TRY(scratch->status);
    for (int i = 0; i < formula->input_count; i++) {
        const fg_argument *input = &batch->factor->arguments[formula->first_input + i];
        inputs[i] = (fg_gram_input){batch->operands[formula->first_input + i].values,
                                    is_covered(f, input) ? input->size : 0,
                                    is_covered(f, input) ? first_index(f, input, 0) : 0};
    }
    const fg_gram_rows rows = {formula->formula, inputs, (size_t)formula->input_count, batch->count,
                               bends};
    return fg_add_gram(f->problem.context, &rows, scratch, f->curvature->count,
                       f->curvature->matrix);
}

static fg_status add_stretch(const finder *f, const fg_batch *whole, int route, size_t first,
                             fg_bends *bends, fg_arena *scratch) {
    const fg_factor *factor = whole->factor;
    const fg_argument *argument = &factor->arguments[route];
    const fg_batch batch = {factor, fg_min_size(STRETCH, whole->count - first),
                            fg_arena_copy(scratch, whole->operands, (size_t)factor->argument_count,
                                          sizeof(fg_operand))};
    FG_TRY(scratch->status);
    for (int i = 0; i < factor->argument_count; i++) {
        fg_rows *values = &batch.operands[i].values;
        values->data = values->data ? fg_row(*values, first) : NULL;
    }
    FG_TRY(fg_find_bends(f->problem.context, &batch, route, scratch, bends));
    for (size_t row = 0; f->convex && argument->size == 1 && row < batch.count; row++) {
        bends->bends[row] = fabs(bends->bends[row]);
    }
    if (argument->source == FG_FROM_FORMULA) {
        return add_through_formula(f, &batch, route, bends->bends, scratch);
    }
    add_directly(f, argument, first, batch.count, bends->bends);
    return FG_OK;
}

static fg_status add_factor(const finder *f, const fg_factor *factor, int route) {
    fg_batch batch;
    fg_bends bends = {0};
    fg_status status = fg_load_batch(&f->problem, factor, &batch);
    for (size_t first = 0; status == FG_OK && first < factor->count; first += STRETCH) {
        fg_arena scratch;
        fg_arena_init(&scratch, f->problem.context);
        status = add_stretch(f, &batch, route, first, &bends, &scratch);
        fg_arena_free(&scratch);
    }
    return status;
}

static fg_status find(finder *f, fg_arena *arena) {
    fg_curvature *curvature = f->curvature;
    FG_TRY(fg_load_states(&f->problem, f->problem.arena));
    FG_TRY(uncover_the_rest(f));
    number_places(f);
    curvature->matrix = FG_ZEROS(arena, double, curvature->count * curvature->count);
    FG_TRY(arena->status);
    for (size_t id = 0; curvature->count > 0 && id < fg_factor_slots(f->problem.graph); id++) {
        const fg_factor *factor = fg_factor_at(f->problem.graph, id);
        const int route = route_of(f, factor);
        FG_TRY(route == NO_ROUTE ? FG_OK : add_factor(f, factor, route));
    }
    return FG_OK;
}

/* Whether the objective is the free energy of its one graph, with nothing besides. */
static bool is_one_graph(const fg_objective *o) {
    return o->cases.count == 1 && o->cases.all->weight == 1 && !o->cases.all->data &&
           !o->graphs.free && !o->outside && !o->statistics && !fg_has_stages(o->graphs.whole);
}

fg_status fg_find_curvature(fg_objective *o, const double *values, const double *scales,
                            bool convex, fg_arena *arena, fg_curvature *curvature) {
    const size_t variables = fg_variable_slots(o->graphs.whole);
    *curvature = (fg_curvature){.index_of = FG_TAKE(arena, size_t, o->space.size)};
    finder f = {.space = &o->space,
                .problem = {.context = o->context, .arena = arena, .query = &o->query},
                .covered = FG_ZEROS(arena, bool, variables),
                .convex = convex,
                .curvature = curvature};
    FG_TRY(arena->status);
    bool any = false;
    FG_EACH_BLOCK(block, &o->space) {
        any |= f.covered[block->variable->id] =
            block->in_formula && block->is_plain && block->size > 0 && scales[block->first] > 0;
    }
    fg_status status = FG_INVALID;
    if (any && is_one_graph(o)) {
        status = fg_place_values(o, o->graphs.whole, values, arena, &f.problem.graph);
        status = status == FG_OK ? find(&f, arena) : status;
        fg_graph_release(f.problem.graph);
    }
    if (status == FG_INVALID) { /* the differences have to do it all */
        memset(f.covered, 0, variables * sizeof *f.covered);
        number_places(&f);
    }
    return status == FG_INVALID ? FG_OK : status;
}
