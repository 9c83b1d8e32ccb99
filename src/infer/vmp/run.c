#include "infer/vmp/run.h"

#include "infer/solver.h"

static fg_status solve_chain(const fg_problem *outer, const fg_chain *chain, double *log_z) {
    const fg_query marginals = fg_query_default();
    fg_problem problem = *outer;
    problem.query = &marginals;
    const fg_component component = {&problem, FG_FORM_TABLE, chain, NULL};
    fg_outcome outcome = {0};
    fg_arena scratch;
    fg_arena_init(&scratch, problem.context);
    const fg_status status = fg_hmm_solver.run(&component, NULL, &scratch, &outcome);
    fg_arena_free(&scratch);
    *log_z += outcome.log_z;
    return status;
}

/* The run stands as a variable of its own, with one plate of links and one of fields. Their factor
 * is there for its name, which a refusal gives. */
fg_status fg_solve_run(const fg_component *component, const fg_markov_run *run,
                       const double *fields, double *probs, double *log_z) {
    const size_t n = run->states;
    const fg_variable variable = {
        .domain = FG_DISCRETE, .is_array = true, .count = run->length, .size = 1, .states = n};
    fg_state state = {.variable = &variable, .marginals.count = run->length};
    state.marginals.probs = probs + run->entry;

    const fg_argument argument = {.source = FG_FROM_CONSTANT};
    const fg_factor factor = {.name = fg_plate_of(component, run->term)->batch.factor->name,
                              .arguments = &argument,
                              .argument_count = 1};
    fg_operand operand = {0};
    fg_port ports[] = {{.size = n}, {.size = n}};
    const fg_form table = {.kind = FG_FORM_TABLE, .ports = ports, .child = -1};
    fg_plate links = {.batch = {&factor, run->length - 1, &operand}, .form = table};
    links.form.port_count = 2;
    links.form.size = n * n;
    links.form.table.data = run->link.values;
    links.form.counts.data = run->link.counts;
    links.form.in_logs = run->link.in_logs;
    fg_plate sites = {.batch = {&factor, run->length, &operand}, .form = table};
    sites.form.port_count = 1;
    sites.form.size = n;
    sites.form.table = (fg_rows){fields + run->entry, n};
    sites.form.in_logs = true;

    const fg_piece link = {&links, 0, run->is_reversed, !run->is_reversed, -1};
    const fg_piece site = {&sites, 0, 0, -1, -1};
    const fg_status status =
        solve_chain(component->problem, &(fg_chain){&state, &link, 1, &site, 1, NULL}, log_z);
    return status == FG_IMPOSSIBLE_DATA /* the true plate leads to the data */
               ? fg_impossible(component->problem, fg_plate_of(component, run->term),
                               fg_network_term(component->network, run->term).row)
               : status;
}
