/* The search for a mode from end to end, and the components that have none. */
#include "base/memory.h"
#include "infer/laplace/start.h"

enum { WIDE_ROW = 5, MOST_ROUNDS = 12, STEPS_PER_TURN = 50 };

/* A scale that has moved by this factor without converging is on its way to zero or infinity. */
static const double vanishing = 1e-12;

/* `start` is the estimate's numbers before the descent. */
static fg_status check_has_mode(const fg_estimate *estimate, const double *start) {
    for (uint32_t node = 0; node < estimate->component->network->node_count; node++) {
        const fg_variable *variable = fg_chart_at(estimate, node)->variable;
        const double *value = fg_value_at(estimate, node);
        for (size_t i = 0; variable->domain == FG_POSITIVE && i < variable->size; i++) {
            const double ratio = value[i] / start[value + i - estimate->numbers];
            if (ratio < vanishing || ratio > 1 / vanishing) {
                return FG_FAIL(&estimate->context->error, FG_DECLINED,
                               "the density has no mode for the Laplace approximation, as it grows "
                               "without bound while %s goes to %s",
                               fg_name_node(estimate->component, node).text,
                               ratio < 1 ? "zero" : "infinity");
            }
        }
    }
    return FG_OK;
}

static bool has_scales(const fg_estimate *estimate) {
    bool any = false;
    for (uint32_t run = 0; run < estimate->run_count; run++) {
        any |= estimate->runs[run].chart.variable->domain == FG_POSITIVE;
    }
    return any;
}

/* Unknown noise turns rows of residuals into general terms. If those are many and wide, each step
 * is dear, and far from the mode it is short too, as their curvatures are indefinite. */
static bool has_wide_noisy_rows(const fg_fit *fit) {
    bool has = false;
    for (const fg_group *group = fit->groups; group < fit->groups + fit->group_count; group++) {
        has |=
            group->kind == FG_GROUP_GENERAL && group->term_count > 1 && group->widest >= WIDE_ROW;
    }
    return has && has_scales(fit->estimate);
}

/* Fits just the scales, or just the rest. Sets *has_moved if that took more than one step. */
static fg_status take_turn(fg_estimate *estimate, bool moves_scales, fg_descent descent,
                           fg_arena *scratch, bool *has_moved) {
    const uint32_t count = estimate->component->network->node_count;
    bool *held = FG_TAKE(scratch, bool, count);
    FG_TRY(scratch->status);
    for (uint32_t node = 0; node < count; node++) {
        held[node] = (fg_chart_at(estimate, node)->variable->domain == FG_POSITIVE) != moves_scales;
    }
    fg_selection part;
    fg_fit fit = {0};
    FG_TRY(fg_select_around(estimate->component, held, scratch, &part));
    fg_status status = part.term_count > 0 ? fg_fit_open(&fit, estimate, part) : FG_INVALID;
    status = status == FG_OK ? fg_descend(&fit, &descent) : status;
    fg_fit_close(&fit);
    *has_moved |= descent.steps > 1;
    return status == FG_INVALID ? FG_OK : status;
}

/* So the scales and the rest are first fitted in turn, the rest by Gauss-Newton. */
static fg_status alternate(fg_fit *fit, const fg_descent *asked, fg_arena *scratch) {
    fg_estimate *estimate = fit->estimate;
    const fg_selection whole = fit->selection;
    const fg_descent each = {.tolerance = asked->tolerance / 10,
                             .most_steps = fg_min_size(asked->most_steps, STEPS_PER_TURN)};
    fg_fit_close(fit);
    bool has_moved = true;
    for (int round = 0; round < MOST_ROUNDS && has_moved; round++) {
        has_moved = false;
        FG_TRY(take_turn(estimate, false, each, scratch, &has_moved));
        FG_TRY(take_turn(estimate, true, each, scratch, &has_moved));
    }
    return fg_fit_open(fit, estimate, whole);
}

static fg_status descend_to_mode(fg_fit *fit, fg_descent *descent, fg_arena *scratch) {
    const fg_estimate *estimate = fit->estimate;
    const size_t count = has_scales(estimate) ? estimate->number_count : 0;
    const double *start = fg_arena_copy(scratch, estimate->numbers, count, sizeof(double));
    FG_TRY(scratch->status);
    FG_TRY(has_wide_noisy_rows(fit) ? alternate(fit, descent, scratch) : FG_OK);
    FG_TRY(fg_descend(fit, descent));
    FG_TRY(fg_restart_if_poor(fit, descent));
    return descent->converged ? FG_OK : check_has_mode(estimate, start);
}

fg_status fg_find_mode(fg_estimate *estimate, fg_arena *arena, fg_fit *fit, fg_descent *descent) {
    fg_selection whole;
    FG_TRY(fg_select_around(estimate->component, NULL, arena, &whole));
    fg_arena scratch;
    fg_arena_init(&scratch, estimate->context);
    fg_status status = fg_open_at_start(estimate, whole, &scratch, fit);
    fg_arena_free(&scratch);
    status = status == FG_OK ? descend_to_mode(fit, descent, &scratch) : status;
    fg_arena_free(&scratch);
    return status;
}

bool fg_is_adrift(const fg_component *component) {
    const fg_network *network = component->network;
    for (uint32_t term = 0; term < network->term_count; term++) {
        const fg_plate *plate = fg_plate_of(component, term);
        const uint32_t *first = &network->first_edge[term];
        if (!fg_is_pose_relation(plate->batch.factor) || first[1] - first[0] != 2) {
            return false;
        }
        const fg_pose_relation relation = fg_pose_relation_of(&plate->batch);
        if (!relation.poses[FG_POSE_MEAN].known || !relation.noise.input.known) {
            return false;
        }
    }
    return true;
}
