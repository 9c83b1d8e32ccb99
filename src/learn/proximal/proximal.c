#include "learn/proximal/proximal.h"

#include <math.h>
#include <string.h>

#include "factord/attachment.h"
#include "factord/learn.h"
#include "graph/declaration.h"
#include "graph/private.h"
#include "learn/proximal/split.h"
#include "math/dense.h"

enum { MOST_ROUNDS = 2000 };

/* ADMM stops when nothing moves by this share of the numbers' size. */
static const double SETTLED = 1e-13;

/* One of the Optimizer's variables that stands for a parameter, or for something about it. */
typedef struct {
    const fg_variable *variable;
    const fg_parameter_block *block;
    fg_parameter_aspect part;
} link;

struct fg_proximal {
    fg_context *context;
    const fg_space *space;
    const fg_graph *optimizer;
    const fg_parameter_block **block_of; /* by the Optimizer's variable */
    link *links;
    size_t link_count;
    fg_split *splits;
    size_t split_count;
    double *clamps;    /* the base graph's, over the space */
    bool *is_read;     /* by the Optimizer's variable: it is a block, or a split reads it */
    bool is_separable; /* it is all plain penalties, and no number has two */
};

/* Setting up */

static void tie_blocks(const fg_proximal *p, const fg_factor *factor) {
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        const fg_parameter_block *block =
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
            p->is_read[id] = found.part == FG_THE_BLOCK;
            fg_read_data(graph, parameter->id, 0, parameter->count, p->clamps + found.block->first);
        }
    }
}

static void add_split(fg_proximal *p, const fg_factor *loss, fg_arena *arena) {
    p->splits[p->split_count++] = fg_split_new(p->optimizer, loss, arena);
    for (int i = 0; i < loss->argument_count; i++) {
        if (loss->arguments[i].source == FG_FROM_VARIABLE) {
            p->is_read[loss->arguments[i].reference.variable] = true;
        }
    }
}

static size_t penalised_coordinate(const fg_proximal *p, const fg_split *split, size_t i) {
    return p->block_of[split->moving->reference.variable]->first + fg_penalised_place(split, i);
}

static fg_status find_separable(fg_proximal *p, fg_arena *arena) {
    bool *penalised = FG_ZEROS(arena, bool, p->space->size);
    FG_TRY(arena->status);
    p->is_separable = fg_count_role(p->optimizer, FG_ROLE_DENSITY) == 0 &&
                      fg_count_role(p->optimizer, FG_ROLE_RELAY) == 0;
    for (const fg_split *split = p->splits; split < p->splits + p->split_count; split++) {
        p->is_separable = p->is_separable && fg_is_plain_penalty(split) &&
                          !fg_has_data(p->optimizer, split->moving->reference.variable);
        for (size_t i = 0; p->is_separable && i < split->size; i++) {
            p->is_separable = !penalised[penalised_coordinate(p, split, i)];
            penalised[penalised_coordinate(p, split, i)] = true;
        }
    }
    return FG_OK;
}

fg_status fg_proximal_new(fg_context *context, const fg_graph *graph, const fg_space *space,
                          fg_arena *arena, fg_proximal **proximal) {
    const fg_attachment *attached = fg_attached(graph, FG_OPTIMIZER);
    *proximal = NULL;
    if (!attached) {
        return FG_OK;
    }
    const fg_graph *optimizer = attached->graph;
    const bool *counts;
    FG_TRY(fg_find_step_losses(context, graph, optimizer, arena, &counts));
    const size_t variables = fg_variable_slots(optimizer);
    fg_proximal *p = FG_TAKE(arena, fg_proximal, 1);
    FG_TRY(arena->status);
    *p = (fg_proximal){.context = context,
                       .space = space,
                       .optimizer = optimizer,
                       .block_of = FG_ZEROS(arena, const fg_parameter_block *, variables),
                       .links = FG_TAKE(arena, link, variables),
                       .splits = FG_TAKE(arena, fg_split, fg_count_role(optimizer, FG_ROLE_LOSS)),
                       .clamps = FG_TAKE(arena, double, space->size),
                       .is_read = FG_ZEROS(arena, bool, variables)};
    FG_TRY(arena->status);
    find_links(p, graph);
    for (size_t id = 0; id < fg_factor_slots(optimizer); id++) {
        const fg_factor *factor = fg_factor_at(optimizer, id);
        if (counts[id]) {
            add_split(p, factor, arena);
        }
        if (counts[id] || (factor && factor->type->role != FG_ROLE_LOSS)) {
            tie_blocks(p, factor);
        }
    }
    FG_EACH_BLOCK(block, space) {
        *proximal = block->is_tied && block->moves ? p : *proximal;
    }
    return find_separable(p, arena);
}

/* One solve */

/* One step's working graph: the Optimizer with its inputs and the rules' messages. */
typedef struct {
    fg_proximal *proximal;
    fg_arena *arena;
    const fg_graph *graph;
    fg_query query;
    double **values; /* by the Optimizer's variable: the best so far, of those that are read */
    size_t names;
    double rate; /* the mean one, which is ADMM's too */
    double size; /* of the largest coordinate or move */
} solving;

static fg_value each_of(fg_arena *arena, const double *numbers, size_t count, const size_t *size) {
    return fg_each(arena, fg_stack(arena, numbers, count, 1, size));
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
static const double *held_coordinates(const fg_proximal *p, const fg_parameter_block *block,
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
    FG_TRY(s->arena->status);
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

static fg_status want_values(solving *s) {
    const fg_proximal *p = s->proximal;
    const size_t count = fg_variable_slots(p->optimizer);
    fg_reference *wanted = FG_TAKE(s->arena, fg_reference, count);
    s->values = FG_ZEROS(s->arena, double *, count);
    for (size_t id = 0; id < count && s->arena->status == FG_OK; id++) {
        const fg_variable *variable = fg_variable_at(p->optimizer, id);
        if (p->is_read[id]) {
            wanted[s->query.belief_count++] = fg_reference_whole(variable);
            s->values[id] = FG_TAKE(s->arena, double, variable->count * variable->size);
        }
    }
    s->query.beliefs = wanted;
    return s->arena->status;
}

/* Finds the best values, with a pull in place of each loss. */
static fg_status solve(solving *s, fg_arena *arena) {
    const fg_proximal *p = s->proximal;
    fg_builder factors = fg_build(arena, p->split_count);
    for (const fg_split *split = p->splits; split < p->splits + p->split_count; split++) {
        fg_value over;
        const double *centres;
        FG_TRY(fg_split_pull(split, s->rate, arena, &over, &centres));
        fg_push(&factors, pull(s, arena, over,
                               each_of(arena, centres, split->loss->count, &split->moving->size),
                               fg_number(s->rate)));
    }
    const fg_graph *graph;
    FG_TRY(fg_edit_field(p->context, s->graph, "factors", fg_built_list(&factors), arena, &graph));
    fg_answer answer;
    const fg_status status = fg_infer(p->context, graph, &s->query, arena, &answer);
    for (size_t i = 0; status == FG_OK && i < s->query.belief_count; i++) {
        const fg_variable *variable = answer.beliefs[i].variable;
        memcpy(s->values[variable->id], answer.beliefs[i].draws,
               variable->count * variable->size * sizeof(double));
    }
    fg_graph_release(graph);
    return status;
}

static fg_status take_round(solving *s, double *unsettled) {
    const fg_proximal *p = s->proximal;
    fg_arena arena;
    fg_arena_init(&arena, p->context);
    const size_t names = s->names;
    fg_status status = solve(s, &arena);
    s->names = names;
    *unsettled = 0;
    for (size_t i = 0; i < p->split_count && status == FG_OK; i++) {
        status = fg_split_update(p->context, &p->splits[i], s->rate, s->values, &arena, unsettled);
    }
    fg_arena_free(&arena);
    return status;
}

static fg_status settle(solving *s) {
    const fg_proximal *p = s->proximal;
    double unsettled = INFINITY;
    for (size_t round = 0; round < MOST_ROUNDS && unsettled > SETTLED * s->size; round++) {
        FG_TRY(take_round(s, &unsettled));
    }
    for (size_t i = 0; i < p->split_count && unsettled <= SETTLED * s->size; i++) {
        fg_split_snap(&p->splits[i], s->values);
    }
    return FG_OK;
}

static bool is_stepped(const fg_space *space, const fg_parameter_block *block, size_t i) {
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
    FG_TRY(want_values(s));
    FG_TRY(open_step(s, proposal, coordinates));
    FG_TRY(settle(s));
    for (size_t id = 0; id < fg_variable_slots(s->proximal->optimizer); id++) {
        const fg_parameter_block *block = s->proximal->block_of[id];
        for (size_t i = 0; block && i < block->size; i++) {
            if (is_stepped(space, block, block->first + i)) {
                coordinates[block->first + i] = s->values[id][i];
            }
        }
    }
    return FG_OK;
}

/* Each coordinate has a step of its own, in closed form. */
static fg_status step_separately(const fg_proximal *p, const double *rates, double *coordinates) {
    for (const fg_split *split = p->splits; split < p->splits + p->split_count; split++) {
        const fg_parameter_block *block = p->block_of[split->moving->reference.variable];
        FG_TRY(fg_spend(p->context, 50 * (double)split->size));
        for (size_t i = 0; block->moves && i < split->size; i++) {
            const size_t at = penalised_coordinate(p, split, i);
            if (is_stepped(p->space, block, at)) {
                coordinates[at] = fg_penalise(split, i, rates[at], coordinates[at]);
            }
        }
    }
    return FG_OK;
}

fg_status fg_proximal_step(fg_proximal *proximal, const fg_proposal *proposal,
                           double *coordinates) {
    if (proximal->is_separable) {
        return step_separately(proximal, proposal->rates, coordinates);
    }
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
