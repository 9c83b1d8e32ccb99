#include "formats/tables.h"

#include <math.h>

#include "base/memory.h"
#include "formats/cycles.h"
#include "infer/lower.h"

/* The exponential of a logarithm beyond this is no normal double. */
static const double widest_logarithm = 708;

size_t fg_table_axis_at(const fg_tables *tables, fg_plate_table table, int port) {
    const fg_reference *reference = fg_port_reference(table.plate, port);
    return tables->first_axis[reference->variable] + fg_element(reference, table.row);
}

void fg_print_entries(fg_printer *out, fg_plate_table table, size_t first, size_t count,
                      const char *separator) {
    const fg_form *form = &table.plate->form;
    const double *entries = fg_row(form->table, table.row) + first;
    for (size_t i = 0; i < count && out->status == FG_OK; i++) {
        if (form->in_logs && isfinite(entries[i]) && fabs(entries[i]) > widest_logarithm) {
            out->status = FG_FAIL(&out->context->error, FG_INVALID,
                                  "the factor \"%s\" has the weight exp(%g), which this format "
                                  "cannot hold; export as json",
                                  table.plate->batch.factor->name, entries[i]);
        }
        fg_print(out, i > 0 ? separator : "");
        fg_print_number(out, form->in_logs ? exp(entries[i]) : entries[i]);
    }
}

typedef struct {
    const fg_tables *tables;
    fg_plate_table *own; /* by axis: the table that it is the child of */
} families;

static size_t parent_at(const void *network, size_t axis, size_t index) {
    const families *all = network;
    const bool has_more = index + 1 < (size_t)all->own[axis].plate->form.port_count;
    return has_more ? fg_table_axis_at(all->tables, all->own[axis], (int)index) : FG_NO_NODE;
}

static bool is_conditional(const fg_tables *tables, fg_plate_table table) {
    const fg_form *form = &table.plate->form;
    for (int port = 0; port < form->port_count; port++) {
        for (int other = 0; other < port; other++) {
            if (fg_table_axis_at(tables, table, port) == fg_table_axis_at(tables, table, other)) {
                return false;
            }
        }
    }
    return form->child == form->port_count - 1;
}

static fg_status refuse_axis(fg_context *context, const fg_table_axis *axis, const char *fault) {
    return FG_FAIL(&context->error, FG_INVALID,
                   "this is no Bayesian network, as %s %s; export as uai or json",
                   fg_name_element(axis->variable, axis->element).text, fault);
}

fg_status fg_tables_check_directed(fg_context *context, const fg_tables *tables, fg_arena *arena) {
    const families all = {tables, FG_ZEROS(arena, fg_plate_table, tables->axis_count)};
    FG_TRY(arena->status);
    for (size_t i = 0; i < tables->table_count; i++) {
        const fg_plate_table table = tables->tables[i];
        const size_t axis = fg_table_axis_at(tables, table, table.plate->form.port_count - 1);
        if (!is_conditional(tables, table) || all.own[axis].plate) {
            return FG_FAIL(&context->error, FG_INVALID,
                           "a Bayesian network has one conditional table for each variable, and "
                           "\"%s\" is not that; export as uai or json",
                           table.plate->batch.factor->name);
        }
        all.own[axis] = table;
    }
    for (size_t axis = 0; axis < tables->axis_count; axis++) {
        if (!all.own[axis].plate) {
            return refuse_axis(context, &tables->axes[axis], "has no table or prior of its own");
        }
    }
    size_t axis;
    size_t parent;
    FG_TRY(fg_find_cycle(&all, tables->axis_count, parent_at, arena, &axis, &parent));
    return axis == FG_NO_NODE ? FG_OK
                              : refuse_axis(context, &tables->axes[axis], "is its own ancestor");
}

static fg_status refuse_factor(fg_context *context, const fg_factor *factor) {
    return FG_FAIL(&context->error, FG_INVALID,
                   "this format holds only tables over discrete variables, and the %s factor "
                   "\"%s\" is not one; export as json",
                   factor->type->name, factor->name);
}

static fg_status check_roles(fg_context *context, const fg_graph *graph) {
    for (size_t id = 0; id < fg_factor_slots(graph); id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        if (factor && (factor->type->role == FG_ROLE_RELAY || factor->type->role == FG_ROLE_LOSS)) {
            return refuse_factor(context, factor);
        }
    }
    return FG_OK;
}

static fg_status list_axes(const fg_problem *problem, fg_tables *tables) {
    tables->first_axis = FG_TAKE(problem->arena, size_t, problem->state_count);
    FG_TRY(problem->arena->status);
    for (size_t id = 0; id < problem->state_count; id++) {
        const fg_variable *variable = problem->states[id].variable;
        if (variable->domain != FG_DISCRETE && !problem->states[id].known) {
            return FG_FAIL(&problem->context->error, FG_INVALID,
                           "this format holds only discrete variables, and \"%s\" is %s; export "
                           "as json",
                           variable->name, fg_domain_names[variable->domain]);
        }
        tables->first_axis[id] = tables->axis_count;
        tables->axis_count += variable->domain == FG_DISCRETE ? variable->count : 0;
    }
    if (tables->axis_count == 0) {
        return FG_FAIL(&problem->context->error, FG_INVALID,
                       "the graph has no discrete variables to write; export as json");
    }
    FG_TRY(fg_spend(problem->context, 5 * (double)tables->axis_count));
    tables->axes = FG_TAKE(problem->arena, fg_table_axis, tables->axis_count);
    FG_TRY(problem->arena->status);
    for (size_t id = 0; id < problem->state_count; id++) {
        const fg_state *state = &problem->states[id];
        for (size_t i = 0; state->variable->domain == FG_DISCRETE && i < state->variable->count;
             i++) {
            tables->axes[tables->first_axis[id] + i] =
                (fg_table_axis){state->variable, i, state->values ? state->values[i] : NAN};
        }
    }
    return FG_OK;
}

static bool is_plain_table(const fg_plate *plate) {
    const fg_form *form = &plate->form;
    bool plain = form->kind == FG_FORM_TABLE && form->port_count > 0;
    for (int port = 0; plain && port < form->port_count; port++) {
        plain = plate->batch.factor->arguments[form->ports[port].argument].states > 0;
    }
    return plain;
}

static fg_status list_tables(const fg_problem *problem, fg_tables *tables) {
    size_t count = 0;
    for (size_t i = 0; i < problem->plate_count; i++) {
        if (!is_plain_table(&problem->plates[i])) {
            return refuse_factor(problem->context, problem->plates[i].batch.factor);
        }
        count = fg_add_sizes(count, problem->plates[i].batch.count);
    }
    FG_TRY(fg_spend(problem->context, 5 * (double)count));
    tables->tables = FG_TAKE(problem->arena, fg_plate_table, count);
    FG_TRY(problem->arena->status);
    for (size_t i = 0; i < problem->plate_count; i++) {
        for (size_t row = 0; row < problem->plates[i].batch.count; row++) {
            tables->tables[tables->table_count++] = (fg_plate_table){&problem->plates[i], row};
        }
    }
    return FG_OK;
}

static fg_status unroll_and_print(fg_problem *problem, fg_tables_printer *print, fg_printer *out) {
    fg_tables tables = {.graph = problem->graph};
    FG_TRY(check_roles(problem->context, problem->graph));
    FG_TRY(fg_load_states(problem, problem->arena));
    FG_TRY(list_axes(problem, &tables));
    FG_TRY(fg_lower_plates(problem));
    FG_TRY(list_tables(problem, &tables));
    return print(out, &tables);
}

fg_status fg_write_tables(fg_context *context, const fg_graph *graph, fg_tables_printer *print,
                          fg_arena *arena, fg_file *file) {
    const fg_query query = fg_query_default();
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    fg_problem problem = {.context = context, .arena = &scratch, .graph = graph, .query = &query};
    fg_printer out = fg_printer_in(context, arena);
    const fg_status status = unroll_and_print(&problem, print, &out);
    fg_arena_free(&scratch);
    FG_TRY(status);
    return fg_printer_finish(&out, file);
}
