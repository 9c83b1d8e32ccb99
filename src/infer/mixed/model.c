/* Lowers the factors of a mixed component again, in each state of their switches. */
#include "base/memory.h"
#include "infer/forms/gradient.h"
#include "infer/forms/plate.h"
#include "infer/lower.h"
#include "infer/mixed/relations.h"

enum { MOST_CASES = 4096, WORK_PER_LOWERING = 1000, WORK_PER_EDGE = 10 };

typedef struct {
    fg_mixed *model;
    fg_context *context;
    const fg_network *network;
    size_t plate_capacity, run_capacity;

    /* Of the run in hand. */
    const fg_plate *plate;
    uint32_t first_row;
} lowerer;

static fg_status decline(fg_context *context) {
    return FG_FAIL(
        &context->error, FG_DECLINED,
        "the model is neither discrete, nor linear and Gaussian, nor a mixture of the two");
}

static fg_status add_lowered(lowerer *l, fg_plate **added) {
    fg_problem *lowered = &l->model->lowered;
    lowered->plates = fg_arena_grow(&l->model->arena, lowered->plates, &l->plate_capacity,
                                    lowered->plate_count + 1, sizeof(fg_plate));
    FG_TRY(l->model->arena.status);
    *added = &lowered->plates[lowered->plate_count++];
    return FG_OK;
}

static fg_status lower_variant(lowerer *l, size_t rows, size_t variant) {
    fg_arena *arena = &l->model->arena;
    const fg_plate *plate = l->plate;
    const fg_factor *factor = plate->batch.factor;
    const fg_batch batch = {factor, rows,
                            FG_TAKE(arena, fg_operand, (size_t)factor->argument_count)};
    double *states = FG_TAKE(arena, double, (size_t)plate->form.port_count);
    FG_TRY(arena->status);
    for (int i = 0; i < factor->argument_count; i++) {
        fg_operand operand = plate->batch.operands[i];
        operand.values.data = operand.values.data ? fg_row(operand.values, l->first_row) : NULL;
        operand.gradient.data =
            operand.gradient.data ? fg_sum_row(operand.gradient, l->first_row) : NULL;
        batch.operands[i] =
            factor->arguments[i].source == FG_FROM_FORMULA ? (fg_operand){0} : operand;
    }
    for (int port = plate->form.port_count; port-- > 0;) {
        if (fg_is_switch_port(plate, port)) {
            states[port] = (double)(variant % plate->form.ports[port].size);
            variant /= plate->form.ports[port].size;
            batch.operands[plate->form.ports[port].argument] =
                (fg_operand){.values.data = &states[port], .known = true};
        }
    }
    fg_plate *lowered;
    FG_TRY(add_lowered(l, &lowered));
    FG_TRY(fg_lower_batch(l->context, &batch, arena, lowered));
    if (lowered->form.kind != FG_FORM_LINEAR) {
        return decline(l->context);
    }
    return fg_wants_gradient(&batch) ? fg_make_adjoints(arena, lowered) : FG_OK;
}

static fg_status add_run(lowerer *l, uint32_t first) {
    fg_mixed *model = l->model;
    model->runs = fg_arena_grow(&model->arena, model->runs, &l->run_capacity, model->run_count + 1,
                                sizeof *model->runs);
    FG_TRY(model->arena.status);
    model->runs[model->run_count++] =
        (fg_run_of_terms){first, l->first_row, (uint32_t)model->lowered.plate_count};
    return FG_OK;
}

/* Starts a run at this term, and gives the term after its last. A plate that is linear as it stands
 * is its own one variant. */
static fg_status lower_run(lowerer *l, uint32_t first, uint32_t *end) {
    const fg_term start = fg_network_term(l->network, first);
    l->plate = fg_plate_of(&l->model->component, first);
    const bool is_linear = l->plate->form.kind == FG_FORM_LINEAR;
    *end = first + 1;
    while (*end < l->network->term_count &&
           fg_network_term(l->network, *end).plate == start.plate &&
           (is_linear || fg_network_term(l->network, *end).row == start.row + (*end - first))) {
        ++*end;
    }
    l->first_row = is_linear ? 0 : start.row;
    FG_TRY(add_run(l, first));
    if (is_linear) {
        fg_plate *copy;
        FG_TRY(add_lowered(l, &copy));
        *copy = *l->plate;
        copy->settled = true;
        return FG_OK;
    }
    size_t variants = 1;
    for (int port = 0; port < l->plate->form.port_count; port++) {
        variants = fg_multiply_sizes(
            variants, fg_is_switch_port(l->plate, port) ? l->plate->form.ports[port].size : 1);
    }
    FG_TRY(variants <= MOST_CASES ? fg_spend(l->context, WORK_PER_LOWERING * (double)variants)
                                  : decline(l->context));
    for (size_t variant = 0; variant < variants; variant++) {
        FG_TRY(lower_variant(l, *end - first, variant));
    }
    return FG_OK;
}

static bool has_switches_and_only_reals(const fg_component *component) {
    bool has_switch = false;
    for (uint32_t node = 0; node < component->network->node_count; node++) {
        const fg_domain domain = fg_state_of_node(component, node)->variable->domain;
        if (domain != FG_DISCRETE && domain != FG_REAL) {
            return false;
        }
        has_switch |= domain == FG_DISCRETE;
    }
    return has_switch;
}

static size_t width_of(const fg_mixed *model, uint32_t term) {
    const fg_network *network = model->component.network;
    const fg_node_list nodes = fg_nodes_of_term(network, term);
    size_t width = 0;
    for (const uint32_t *node = nodes.nodes; node < nodes.nodes + nodes.count; node++) {
        width += fg_is_switch(model, *node) ? 0 : network->sizes[*node];
    }
    return width;
}

static fg_status whiten_plates(fg_mixed *model) {
    const fg_problem *lowered = &model->lowered;
    for (size_t i = 0; i < lowered->plate_count; i++) {
        model->tallest = fg_max_size(model->tallest, lowered->plates[i].form.height);
    }
    model->spare = FG_TAKE(&model->arena, double, fg_spare_size(model->tallest, model->widest));
    model->alike = FG_ZEROS(&model->arena, fg_switch_case, lowered->plate_count);
    FG_TRY(model->arena.status);
    for (uint32_t i = 0; i < lowered->plate_count; i++) {
        model->alike[i].term.plate = i;
        FG_TRY(lowered->plates[i].form.cov.stride == 0
                   ? fg_whiten_case(model, &model->arena, &model->alike[i])
                   : FG_OK);
    }
    return FG_OK;
}

static fg_status lower_all(fg_mixed *model) {
    const fg_network *network = model->component.network;
    lowerer l = {.model = model, .context = model->lowered.context, .network = network};
    FG_TRY(fg_spend(l.context, WORK_PER_EDGE * fg_network_size(network)));
    for (uint32_t term = 0, run_end = 0; term < network->term_count; term++) {
        if (!fg_is_table(model, term)) {
            FG_TRY(term < run_end ? FG_OK : lower_run(&l, term, &run_end));
            model->widest = fg_max_size(model->widest, width_of(model, term));
        }
    }
    return whiten_plates(model);
}

static void finish_model(void *model) {
    fg_arena_free(&((fg_mixed *)model)->arena);
}

fg_status fg_mixed_new(const fg_component *component, fg_mixed **made) {
    fg_context *context = component->problem->context;
    if (!has_switches_and_only_reals(component)) {
        return decline(context);
    }
    fg_mixed *model = fg_shared_new(context, sizeof *model, finish_model);
    if (!model) {
        return context->error.status;
    }
    fg_arena_init(&model->arena, context);
    model->component = *component;
    model->lowered = *component->problem;
    model->lowered.plates = NULL;
    model->lowered.plate_count = 0;
    const fg_status status = lower_all(model);
    if (status != FG_OK) {
        fg_release(model);
        return status;
    }
    *made = model;
    return FG_OK;
}
