#include "learn/proximal.h"

#include <math.h>
#include <string.h>

#include "factord/attachment.h"
#include "factord/learn.h"
#include "factors/input.h"
#include "factors/loss.h"
#include "graph/declaration.h"
#include "graph/private.h"
#include "math/dense.h"

enum { MOST_ROUNDS = 2000 };

/* ADMM stops when nothing moves by this share of the numbers' size. */
static const double SETTLED = 1e-13;

/* One of the Optimizer's variables that stands for a parameter, or for something about it. */
typedef struct {
    const fg_variable *variable;
    const fg_block *block;
    fg_part part;
} link;

/* A loss on d = of - target. ADMM keeps a copy of d that the loss alone acts on, and the force that
 * holds the two together; both carry over from step to step. */
typedef struct {
    const fg_factor *loss;
    size_t size; /* of all its rows */
    double *copy, *force;
} split;

struct fg_proximal {
    fg_context *context;
    const fg_space *space;
    const fg_graph *optimizer;
    const fg_block **block_of; /* by the Optimizer's variable */
    link *links;
    size_t link_count;
    split *splits;
    size_t split_count;
    double *clamps; /* the base graph's, over the space */
};

/* Setting up */

static void tie_blocks(const fg_proximal *p, const fg_factor *factor) {
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        const fg_block *block =
            argument->source == FG_FROM_VARIABLE ? p->block_of[argument->reference.variable] : NULL;
        if (block) {
            p->space->block_of[block->variable->id]->is_tied = true;
        }
    }
}

static void find_links(fg_proximal *p, const fg_graph *graph) {
    for (size_t id = 0; id < fg_variable_slots(p->optimizer); id++) {
        link found = {.variable = fg_variable_at(p->optimizer, id)};
        const fg_variable *parameter = fg_parameter_behind(graph, found.variable, &found.part);
        if (parameter) {
            found.block = p->space->block_of[parameter->id];
            p->links[p->link_count++] = found;
            p->block_of[id] = found.part == FG_THE_BLOCK ? found.block : NULL;
            fg_read_data(graph, parameter->id, 0, parameter->count, p->clamps + found.block->first);
        }
    }
}

fg_status fg_proximal_new(fg_context *context, const fg_graph *graph, const fg_space *space,
                          fg_arena *arena, fg_proximal **proximal) {
    const fg_attachment *attached = fg_attached(graph, FG_OPTIMIZER);
    *proximal = NULL;
    if (!attached) {
        return FG_OK;
    }
    const fg_graph *optimizer = attached->graph;
    FG_TRY(fg_check_optimizer(context, graph, optimizer));
    const size_t variables = fg_variable_slots(optimizer);
    fg_proximal *p = FG_TAKE(arena, fg_proximal, 1);
    FG_TRY(arena->status);
    *p = (fg_proximal){.context = context,
                       .space = space,
                       .optimizer = optimizer,
                       .block_of = FG_ZEROS(arena, const fg_block *, variables),
                       .links = FG_TAKE(arena, link, variables),
                       .splits = FG_TAKE(arena, split, fg_count_role(optimizer, FG_ROLE_LOSS)),
                       .clamps = FG_TAKE(arena, double, space->size)};
    FG_TRY(arena->status);
    find_links(p, graph);
    for (size_t id = 0; id < fg_factor_slots(optimizer); id++) {
        const fg_factor *factor = fg_factor_at(optimizer, id);
        const bool is_split = fg_is_step_loss(graph, optimizer, factor);
        if (is_split) {
            const size_t size = factor->count * factor->arguments->size;
            p->splits[p->split_count++] =
                (split){factor, size, FG_ZEROS(arena, double, size), FG_ZEROS(arena, double, size)};
        }
        if (is_split || (factor && factor->type->role != FG_ROLE_LOSS)) {
            tie_blocks(p, factor);
        }
    }
    FG_EACH_BLOCK(block, space) {
        *proximal = block->is_tied && block->moves ? p : *proximal;
    }
    return arena->status;
}

/* One solve */

/* One step's working graph: the Optimizer with its inputs and the rules' messages. */
typedef struct {
    fg_proximal *proximal;
    fg_arena *arena;
    const fg_graph *graph;
    fg_query query;
    size_t names;
    double rate; /* the mean one, which is ADMM's too */
    double size; /* of the largest coordinate or move */
} solving;

static fg_value each_of(fg_arena *arena, const double *numbers, size_t count, const size_t *size) {
    fg_builder each = fg_build(arena, 1);
    fg_put(&each, "each", fg_stack(arena, numbers, count, 1, size));
    return fg_built_record(&each);
}

/* The factor N(sum of signs x over - centres; 0, cov), where the second sign is minus. */
static fg_value pull(solving *s, fg_arena *arena, fg_value over, fg_value centres, fg_value cov) {
    static const double signs[] = {1, -1};
    fg_builder factor = fg_build(arena, 6);
    fg_put(&factor, "name",
           fg_text(fg_private_name(s->proximal->optimizer, "step", &s->names, arena)));
    fg_put(&factor, "type", fg_text("constraint"));
    fg_put(&factor, "over", over);
    fg_put(&factor, "A", over.kind == FG_LIST ? fg_stack(arena, signs, 2, 0, NULL) : fg_null());
    fg_put(&factor, "equals", centres);
    fg_put(&factor, "cov", cov);
    return fg_built_record(&factor);
}

/* The coordinates that cannot move, with NaN for those that can. */
static const double *held_coordinates(const fg_proximal *p, const fg_block *block,
                                      const double *stored, double *held) {
    const size_t end = block->first + block->size;
    for (size_t i = block->first; i < end; i++) {
        held[i] = isnan(p->clamps[i]) ? stored[i] : p->clamps[i];
    }
    fg_to_coordinates(block, held, held);
    for (size_t i = block->first; i < end; i++) {
        held[i] = p->space->frozen[i] || !block->is_tied ? held[i] : NAN;
    }
    return held;
}

static fg_status open_step(solving *s, const fg_proposal *proposal, const double *coordinates) {
    const fg_proximal *p = s->proximal;
    const double *const inputs[] = {NULL, proposal->start, proposal->slopes, proposal->last_step};
    double *held = FG_TAKE(s->arena, double, p->space->size);
    fg_reference *wanted = FG_TAKE(s->arena, fg_reference, p->link_count);
    FG_TRY(s->arena->status);
    s->query.beliefs = wanted;
    fg_builder data = fg_build(s->arena, p->link_count);
    fg_builder factors = fg_build(s->arena, p->link_count);
    for (const link *l = p->links; l < p->links + p->link_count; l++) {
        const fg_variable *own = l->variable;
        const fg_reference whole = fg_reference_whole(own);
        const size_t first = l->block->first;
        const double *values = l->part == FG_THE_BLOCK
                                   ? held_coordinates(p, l->block, proposal->stored, held)
                                   : inputs[l->part];
        if (fg_count_nan(l->block->size, values + first) < l->block->size) {
            fg_put(&data, own->name, fg_elements_value(s->arena, own, &whole, values + first));
        }
        if (l->part == FG_THE_BLOCK) {
            wanted[s->query.belief_count++] = whole;
        }
        if (l->part == FG_THE_BLOCK && l->block->moves && l->block->is_tied) {
            fg_push(&factors,
                    pull(s, s->arena, fg_text(own->name),
                         each_of(s->arena, coordinates + first, own->count, &own->size),
                         each_of(s->arena, proposal->rates + first, own->count, &own->size)));
        }
    }
    fg_builder edit = fg_build(s->arena, 2);
    fg_put(&edit, "factors", fg_built_list(&factors));
    fg_put(&edit, "data", fg_built_record(&data));
    return fg_edit_built(p->context, p->optimizer, &edit, &s->graph);
}

/* Number i of a loss's argument over all its rows, where `coordinates` has the blocks. One that is
 * left out is 1. */
static double number_of(const fg_proximal *p, const fg_factor *loss, int channel, size_t i,
                        const double *coordinates) {
    const fg_argument *argument = fg_argument_of(loss, channel);
    if (!argument) {
        return 1;
    }
    const size_t row = i / loss->arguments->size;
    const size_t component = i % argument->size;
    if (fg_is_constant(argument)) {
        return argument
            ->numbers[(argument->source == FG_FROM_EACH ? row * argument->size : 0) + component];
    }
    return coordinates[p->block_of[argument->reference.variable]->first +
                       fg_element(&argument->reference, row) * argument->size + component];
}

static fg_value pull_of_split(solving *s, const split *one, fg_arena *arena) {
    const fg_factor *loss = one->loss;
    const bool to_constant = fg_is_constant(fg_argument_of(loss, FG_LOSS_TARGET));
    double *centres = FG_TAKE(arena, double, one->size);
    for (size_t i = 0; centres && i < one->size; i++) {
        centres[i] = one->copy[i] - s->rate * one->force[i] +
                     (to_constant ? number_of(s->proximal, loss, FG_LOSS_TARGET, i, NULL) : 0);
    }
    const fg_value declared = fg_factor_declaration(s->proximal->optimizer, loss, arena);
    if (arena->status != FG_OK) {
        return fg_null();
    }
    fg_builder sides = fg_build(arena, 2);
    fg_push(&sides, *fg_field(&declared, "of"));
    fg_push(&sides, *fg_field(&declared, "target"));
    return pull(s, arena, to_constant ? *fg_field(&declared, "of") : fg_built_list(&sides),
                each_of(arena, centres, loss->count, &loss->arguments->size), fg_number(s->rate));
}

/* The best value of every linked block, into `best`, which is a whole vector. */
static fg_status solve(solving *s, fg_arena *arena, double *best) {
    const fg_proximal *p = s->proximal;
    fg_builder factors = fg_build(arena, p->split_count);
    for (size_t i = 0; i < p->split_count; i++) {
        fg_push(&factors, pull_of_split(s, &p->splits[i], arena));
    }
    const fg_graph *graph;
    FG_TRY(fg_edit_field(p->context, s->graph, "factors", fg_built_list(&factors), arena, &graph));
    fg_answer answer;
    const fg_status status = fg_infer(p->context, graph, &s->query, arena, &answer);
    for (size_t i = 0; status == FG_OK && i < s->query.belief_count; i++) {
        const fg_block *block = p->block_of[s->query.beliefs[i].variable];
        memcpy(best + block->first, answer.beliefs[i].draws, block->size * sizeof *best);
    }
    fg_graph_release(graph);
    return status;
}

/* Splitting */

/* The d that minimises step f(d) + (d - x)^2 / 2. */
static double shrink(fg_loss_function function, double step, double delta, double x) {
    const double smooth = x / (1 + step);
    if (function == FG_SQUARED_LOSS || (function == FG_HUBER_LOSS && fabs(smooth) <= delta)) {
        return smooth;
    }
    return copysign(fmax(0, fabs(x) - step * delta), x);
}

/* Returns how far the split still is from settling. */
static double update_split(const solving *s, const split *one, const double *best) {
    const fg_proximal *p = s->proximal;
    double unsettled = 0;
    for (size_t i = 0; i < one->size; i++) {
        const double d = number_of(p, one->loss, FG_LOSS_OF, i, best) -
                         number_of(p, one->loss, FG_LOSS_TARGET, i, best);
        const double copy =
            shrink(fg_loss_function_of(one->loss),
                   s->rate * number_of(p, one->loss, FG_LOSS_WEIGHT, i, best),
                   number_of(p, one->loss, FG_LOSS_DELTA, i, best), d + s->rate * one->force[i]);
        unsettled = fmax(unsettled, fabs(d - copy) + fabs(copy - one->copy[i]));
        one->force[i] += (d - copy) / s->rate;
        one->copy[i] = copy;
    }
    return unsettled;
}

/* What has settled at a constant target is put there exactly. */
static void snap(const solving *s, const split *one, double *best) {
    const fg_argument *of = one->loss->arguments;
    const size_t first = s->proximal->block_of[of->reference.variable]->first;
    for (size_t i = 0; fg_is_constant(fg_argument_of(one->loss, FG_LOSS_TARGET)) && i < one->size;
         i++) {
        if (one->copy[i] == 0) {
            best[first + fg_element(&of->reference, i / of->size) * of->size + i % of->size] =
                number_of(s->proximal, one->loss, FG_LOSS_TARGET, i, best);
        }
    }
}

static fg_status settle(solving *s, double *best) {
    const fg_proximal *p = s->proximal;
    double unsettled = INFINITY;
    for (size_t round = 0; round < MOST_ROUNDS && unsettled > SETTLED * s->size; round++) {
        fg_arena arena;
        fg_arena_init(&arena, p->context);
        const size_t names = s->names;
        const fg_status status = solve(s, &arena, best);
        s->names = names;
        fg_arena_free(&arena);
        FG_TRY(status);
        unsettled = 0;
        for (size_t i = 0; i < p->split_count; i++) {
            unsettled = fmax(unsettled, update_split(s, &p->splits[i], best));
        }
    }
    for (size_t i = 0; i < p->split_count && unsettled <= SETTLED * s->size; i++) {
        snap(s, &p->splits[i], best);
    }
    return FG_OK;
}

static bool is_stepped(const fg_space *space, const fg_block *block, size_t i) {
    return block->is_tied && !space->frozen[i];
}

static fg_status step(solving *s, const fg_proposal *proposal, double *coordinates) {
    const fg_space *space = s->proximal->space;
    double count = 0;
    FG_EACH_BLOCK(block, space) {
        for (size_t i = block->first; i < block->first + block->size; i++) {
            if (is_stepped(space, block, i)) {
                s->rate += (proposal->rates[i] - s->rate) / ++count;
                s->size = fmax(s->size, fabs(coordinates[i]) + fabs(proposal->start[i]));
            }
        }
    }
    double *best = FG_TAKE(s->arena, double, space->size);
    FG_TRY(open_step(s, proposal, coordinates));
    FG_TRY(settle(s, best));
    FG_EACH_BLOCK(block, space) {
        for (size_t i = block->first; i < block->first + block->size; i++) {
            coordinates[i] = is_stepped(space, block, i) ? best[i] : coordinates[i];
        }
    }
    return FG_OK;
}

fg_status fg_proximal_step(fg_proximal *proximal, const fg_proposal *proposal,
                           double *coordinates) {
    fg_context *context = proximal->context;
    fg_arena arena;
    fg_arena_init(&arena, context);
    solving s = {.proximal = proximal, .arena = &arena, .query = fg_query_default()};
    s.query.goal = FG_FIND_BEST;
    const fg_status status = step(&s, proposal, coordinates);
    fg_graph_release(s.graph);
    fg_arena_free(&arena);
    if (status != FG_OK) {
        const fg_error inner = context->error;
        fg_error_set(&context->error, status, "in the attached Optimizer: %s", inner.detail);
    }
    return status;
}
