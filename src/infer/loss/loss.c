#include "infer/loss/loss.h"

#include <math.h>

#include "graph/private.h"
#include "infer/densities.h"
#include "infer/loss/differences.h"
#include "infer/loss/quantiles.h"
#include "infer/loss/subjects.h"

/* Of the parameters' numbers times the losses' rows, which count as no fewer than the second. */
static const double MOST_DIFFERENCES = 1e5;
static const double FEWEST_ROWS = 100;

/* Widens the query to the subjects' beliefs. Differences of gradients need settled messages. */
static fg_status ask_for_subjects(const fg_losses *l, fg_query *query) {
    fg_reference *wanted = FG_TAKE(l->scratch, fg_reference, query->belief_count + l->term_count);
    FG_TRY(l->scratch->status);
    for (size_t i = 0; i < query->belief_count; i++) {
        wanted[i] = query->beliefs[i];
    }
    query->beliefs = wanted;
    for (const fg_loss_term *term = l->terms; term < l->terms + l->term_count; term++) {
        if (term->subject != FG_SUBJECT_NONE) {
            FG_TRY(fg_reference_read(l->context, l->joined, &term->reference, l->scratch,
                                     &wanted[query->belief_count++]));
        }
    }
    if (query->gradient) {
        query->sweeps.tolerance = fmin(query->sweeps.tolerance, 1e-13);
    }
    return FG_OK;
}

/* The losses add to the answer's gradients. Those through beliefs are found from the densities'
 * own, which are then left as they are. */
static fg_status open_gradients(const fg_losses *l, bool through_beliefs, fg_arena *arena,
                                fg_answer *answer) {
    fg_gradient *gradients =
        fg_arena_copy(arena, answer->gradients, answer->gradient_count, sizeof *gradients);
    FG_TRY(arena->status);
    for (fg_gradient *g = gradients; g < gradients + answer->gradient_count; g++) {
        if (through_beliefs) {
            g->values = fg_arena_copy(arena, g->values, g->variable->count * g->variable->size,
                                      sizeof *g->values);
        }
        l->variables[g->variable->id].gradient = g->values;
    }
    answer->gradients = gradients;
    return arena->status;
}

/* The shares of the graph's own densities, and then those of its losses. */
static fg_status add_shares(const fg_losses *l, const char *plain_kind, fg_arena *arena,
                            fg_answer *answer) {
    fg_share *shares = FG_TAKE(arena, fg_share, answer->share_count + l->term_count);
    FG_TRY(arena->status);
    size_t count = 0;
    for (size_t i = 0; i < answer->share_count; i++) {
        const char *name = answer->shares[i].factor;
        if (!name || fg_factor_named(l->graph, name) || !fg_factor_named(l->joined, name)) {
            shares[count++] = answer->shares[i];
        }
    }
    for (const fg_loss_term *term = l->terms; term < l->terms + l->term_count; term++) {
        const char *kind = term->kind ? term->kind : plain_kind;
        shares[count++] = (fg_share){term->factor->name, term->value, kind, true};
    }
    answer->shares = shares;
    answer->share_count = count;
    return FG_OK;
}

static fg_status leave_undefined(fg_arena *arena, const char *why, fg_answer *answer) {
    answer->loss = answer->free_energy = NAN;
    answer->report.free_energy = "undefined";
    answer->report.undefined = why;
    return arena->status;
}

/* A loss of something that nothing determines has no value, but other beliefs still may. */
static fg_status answer_without_losses(const fg_losses *l, const fg_query *query, fg_arena *arena,
                                       fg_answer *answer) {
    const char *why = fg_arena_printf(arena, "a loss has no value: %s", l->context->error.detail);
    FG_TRY(query->gradient ? FG_UNDERDETERMINED
                           : fg_infer_densities(l->context, l->graph, query, arena, answer));
    return leave_undefined(arena, why, answer);
}

typedef enum {
    DIRECT,         /* no loss has a belief */
    TILTED,         /* see tilt.c */
    ROUGHLY_TILTED, /* although a belief is not Gaussian */
    DIFFERENCED,
} gradient_route;

static gradient_route choose_route(const fg_losses *l, const fg_answer *densities) {
    double numbers = 0;
    for (size_t i = 0; i < densities->gradient_count; i++) {
        const fg_variable *variable = densities->gradients[i].variable;
        numbers += (double)(variable->count * variable->size);
    }
    bool has_subject = false;
    double shaped_rows = 0;
    for (const fg_loss_term *term = l->terms; term < l->terms + l->term_count; term++) {
        has_subject |= term->subject != FG_SUBJECT_NONE;
        shaped_rows += term->quantiles ? (double)term->factor->count : 0;
    }
    if (shaped_rows > 0 && numbers > 0) {
        return numbers * fmax(shaped_rows, FEWEST_ROWS) <= MOST_DIFFERENCES ? DIFFERENCED
                                                                            : ROUGHLY_TILTED;
    }
    return has_subject && numbers > 0 ? TILTED : DIRECT;
}

static fg_status add_values(fg_losses *l, bool gradient, fg_answer *answer) {
    const char *kind = NULL;
    answer->loss = 0;
    for (fg_loss_term *term = l->terms; term < l->terms + l->term_count; term++) {
        FG_TRY(fg_evaluate_loss(l->context, l->variables, gradient, l->scratch, term));
        answer->loss += term->value;
        kind = term->kind ? term->kind : kind;
    }
    answer->free_energy = answer->loss - answer->log_z;
    if (kind && answer->report.exact && !answer->report.undefined) {
        answer->report.free_energy = kind;
    }
    return FG_OK;
}

static fg_status finish_gradients(const fg_losses *l, gradient_route route, const fg_query *wider,
                                  const fg_answer *densities, fg_answer *answer) {
    if (route == DIFFERENCED) {
        FG_TRY(fg_add_loss_differences(l->context, l->graph, wider, answer, l->scratch));
    } else if (route != DIRECT) {
        FG_TRY(fg_add_belief_gradients(l->context, l->joined, wider, densities, l->terms,
                                       l->term_count, l->variables, l->scratch));
    }
    if (route == ROUGHLY_TILTED) {
        answer->report.exact = false;
        answer->report.reason = "A loss is over beliefs that are not Gaussian, and with this many "
                                "parameters its gradient follows only their means and variances.";
    }
    for (const fg_gradient *g = answer->gradients; g < answer->gradients + answer->gradient_count;
         g++) {
        FG_TRY(fg_freeze_gradient(l->graph, g->variable, l->scratch, g->values));
    }
    return FG_OK;
}

static fg_status add_losses(fg_losses *l, const fg_query *query, fg_arena *arena,
                            fg_answer *answer) {
    fg_query wider = *query;
    FG_TRY(ask_for_subjects(l, &wider));
    fg_answer densities;
    const fg_status status = fg_infer_densities(l->context, l->joined, &wider, arena, &densities);
    if (status != FG_OK) {
        return status == FG_UNDERDETERMINED ? answer_without_losses(l, query, arena, answer)
                                            : status;
    }
    *answer = densities;
    const fg_belief *belief = densities.beliefs + query->belief_count;
    for (fg_loss_term *term = l->terms; term < l->terms + l->term_count; term++) {
        term->belief = term->subject == FG_SUBJECT_NONE ? term->belief : *belief++;
    }
    FG_TRY(fg_find_loss_quantiles(l->context, l->joined, query, &densities.report, l->terms,
                                  l->term_count, l->scratch));
    const gradient_route route = choose_route(l, &densities);
    const bool adds_slopes = query->gradient && route != DIFFERENCED;
    FG_TRY(adds_slopes ? open_gradients(l, route != DIRECT, arena, answer) : FG_OK);
    FG_TRY(add_values(l, adds_slopes, answer));
    FG_TRY(query->parts ? add_shares(l, densities.report.free_energy, arena, answer) : FG_OK);
    return isfinite(answer->loss) ? finish_gradients(l, route, &wider, &densities, answer)
                                  : leave_undefined(arena, "a loss is infinite", answer);
}

fg_status fg_infer_losses(fg_context *context, const fg_graph *graph, const fg_query *query,
                          fg_arena *arena, fg_answer *answer) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    fg_losses l = {.context = context, .graph = graph, .scratch = &scratch};
    fg_status status = fg_gather_losses(&l);
    if (status == FG_OK) {
        status = add_losses(&l, query, arena, answer);
    }
    fg_graph_release(l.joined);
    fg_arena_free(&scratch);
    return status;
}
