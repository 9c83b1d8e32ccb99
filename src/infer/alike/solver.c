/* The solver for a Gaussian array whose elements are independent and alike (stack.h). */
#include "infer/solver.h"
#include "infer/alike/rows.h"
#include "infer/forms/plate.h"

static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    const fg_chain *chain = component->chain;
    const fg_variable *variable = chain->state->variable;
    bool fits =
        chain->link_count == 0 && chain->site_count > 0 && variable->count >= FG_FEWEST_ALIKE;
    double height = 0;
    for (size_t i = 0; i < chain->site_count; i++) {
        fits &= chain->sites[i].plate->batch.count == variable->count &&
                fg_run_length(fg_port_reference(chain->sites[i].plate, chain->sites[i].state)) ==
                    variable->count;
        height += (double)chain->sites[i].plate->form.height;
    }
    if (!fits) {
        return FG_FAIL(&component->problem->context->error, FG_DECLINED,
                       "the elements of %s are not independent and alike", variable->name);
    }
    analysis->work = (double)variable->count * (20 + height * height / 4);
    analysis->bytes = 8 * height * height * sizeof(double);
    return FG_OK;
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *scratch,
                     fg_outcome *outcome) {
    (void)plan;
    const fg_chain *chain = component->chain;
    const fg_status status = fg_solve_alike(
        component->problem->context, component->problem->states, chain->sites, chain->site_count, 0,
        chain->state->variable->count, scratch, &outcome->log_z);
    for (size_t i = 0; status == FG_DECLINED && i < chain->site_count; i++) {
        fg_clear_adjoints(chain->sites[i].plate);
    }
    return status;
}

const fg_solver fg_alike_solver = {
    .name = "elimination",
    .reason = "The graph is linear-Gaussian, with independent elements that one factorisation "
              "solves exactly.",
    .free_energy = "exact",
    .method = FG_METHOD_EXACT,
    .kind = FG_FORM_LINEAR,
    .on_chains = true,
    .analyse = analyse,
    .run = run,
};
