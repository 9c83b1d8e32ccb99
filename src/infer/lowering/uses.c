/* Which plates touch which variables: the structure that is visible without expanding a plate. */
#include "infer/lower.h"
#include "math/dense.h"

/* The argument's variable, if it has unknown elements; otherwise -1. */
static ptrdiff_t open_variable(const fg_problem *problem, const fg_argument *argument) {
    const bool open = argument->source == FG_FROM_VARIABLE &&
                      !problem->states[argument->reference.variable].known;
    return open ? (ptrdiff_t)argument->reference.variable : -1;
}

/* Adds one to cursors[v] for each use of variable v, first noting the plate there if `plates`. */
static void tally(const fg_problem *problem, uint32_t *cursors, uint32_t *plates) {
    for (uint32_t plate = 0; plate < problem->plate_count; plate++) {
        const fg_factor *factor = problem->plates[plate].batch.factor;
        for (int i = 0; i < factor->argument_count; i++) {
            const ptrdiff_t variable = open_variable(problem, &factor->arguments[i]);
            if (variable >= 0 && plates) {
                plates[cursors[variable]] = plate;
            }
            if (variable >= 0) {
                cursors[variable]++;
            }
        }
    }
}

fg_status fg_find_uses(const fg_problem *problem, fg_uses *uses) {
    uint32_t *first = FG_ZEROS(problem->arena, uint32_t, problem->state_count + 2);
    FG_TRY(problem->arena->status);
    tally(problem, first + 2, NULL);
    for (size_t id = 0; id < problem->state_count; id++) {
        first[id + 2] += first[id + 1];
    }
    uint32_t *plates = FG_TAKE(problem->arena, uint32_t, first[problem->state_count + 1]);
    FG_TRY(problem->arena->status);
    tally(problem, first + 1, plates);
    *uses = (fg_uses){first, plates};
    return FG_OK;
}

bool fg_is_leaf(const fg_problem *problem, const fg_uses *uses, const fg_plate *plate,
                int argument) {
    const fg_argument *leaf = &plate->batch.factor->arguments[argument];
    const fg_reference *reference = &leaf->reference;
    const size_t id = reference->variable;
    const size_t count = plate->batch.count;
    if (leaf->source != FG_FROM_VARIABLE || uses->first[id + 1] - uses->first[id] != 1 ||
        fg_is_relayed(problem, id) || (count > 1 && fg_run_length(reference) != count)) {
        return false;
    }
    const fg_state *state = &problem->states[id];
    const size_t size = state->variable->size;
    const size_t first = fg_element(reference, 0);
    const size_t after = state->variable->count - first - count;
    if (!state->values) {
        return first + after == 0;
    }
    return fg_count_nan(first * size, state->values) == 0 &&
           fg_count_nan(after * size, state->values + (first + count) * size) == 0;
}
