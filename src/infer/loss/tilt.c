/* Gradients of losses through beliefs.
 *
 * Multiply the model by exp(-e c), where c is the terms' first-order stand-in for the losses. Then
 * d(-log Z)/de = E[c], and since derivatives commute,
 *
 *     d E[c] / d parameter = d/de of the tilted model's gradient, at e = 0.
 *
 * So any solver that gives gradients gives these too. The derivative is taken from three tilts, to
 * third order; they are all on one side, where the tilt of a Gaussian is still a density. Where the
 * beliefs are sure, as along deterministic factors, the gradient is linear in e and one tilt gives
 * it exactly: that is back-propagation. */
#include <math.h>

#include "base/memory.h"
#include "graph/declaration.h"
#include "graph/private.h"
#include "infer/densities.h"
#include "infer/loss/term.h"
#include "math/dense.h"

enum { TILTS = 3 };

/* A tilt of this strength leaves errors of truncation and of rounding that are both near 1e-10. */
static const double STRENGTH = 3e-4;

typedef struct {
    fg_context *context;
    const fg_graph *graph;
    fg_query query;
    const fg_answer *level; /* with no tilt */
    const fg_loss_term *terms;
    size_t term_count;
    size_t size;            /* of all gradients together */
    double *changes[TILTS]; /* in them, under each multiple of the tilt */
} tilting;

static fg_value each_scaled(fg_arena *arena, const double *numbers, double scale, size_t count,
                            int rank, size_t side) {
    const size_t shape[] = {side, side};
    const size_t size = count * fg_shape_size(rank, shape);
    double *scaled = fg_arena_copy(arena, numbers, size, sizeof *numbers);
    if (scaled) {
        fg_scale(size, scale, scaled);
    }
    return fg_each(arena, fg_stack(arena, scaled, count, rank, shape));
}

static fg_value tilt_factor(const fg_loss_term *term, double tilt, const char *name,
                            fg_arena *arena) {
    const fg_variable *subject = term->belief.variable;
    const size_t count = term->factor->count;
    fg_builder factor = fg_build(arena, 5);
    fg_put(&factor, "name", fg_text(name));
    if (term->costs) {
        fg_put(&factor, "type", fg_text("potential"));
        fg_put(&factor, "over", term->reference);
        fg_put(&factor, "log_values",
               each_scaled(arena, term->costs, -tilt, count, 1, subject->states));
    } else { /* a reading of the subject: its normaliser depends on no parameter */
        fg_put(&factor, "type", fg_text("gaussian"));
        fg_put(&factor, "of", each_scaled(arena, term->centre, 1, count, 1, subject->size));
        fg_put(&factor, "given", term->reference);
        fg_put(&factor, "precision",
               each_scaled(arena, term->curvature, tilt, count, 2, subject->size));
    }
    return fg_built_record(&factor);
}

static size_t size_of(const fg_gradient *gradient) {
    return gradient->variable->count * gradient->variable->size;
}

static fg_status find_change(const tilting *t, double tilt, fg_arena *arena, double *change) {
    fg_builder factors = fg_build(arena, t->term_count);
    size_t names = 0;
    for (const fg_loss_term *term = t->terms; term < t->terms + t->term_count; term++) {
        if (term->subject != FG_SUBJECT_NONE) {
            const char *name = fg_private_name(t->graph, term->factor->name, &names, arena);
            fg_push(&factors, tilt_factor(term, tilt, name, arena));
        }
    }
    const fg_graph *tilted;
    FG_TRY(fg_edit_field(t->context, t->graph, "factors", fg_built_list(&factors), arena, &tilted));
    fg_answer answer;
    const fg_status status = fg_infer_densities(t->context, tilted, &t->query, arena, &answer);
    for (size_t g = 0; status == FG_OK && g < answer.gradient_count; g++) {
        const fg_gradient *level = &t->level->gradients[g];
        for (size_t i = 0; i < size_of(level); i++) {
            *change++ = answer.gradients[g].values[i] - level->values[i];
        }
    }
    fg_graph_release(tilted);
    return status;
}

static fg_status find_changes(const tilting *t, double tilt, int count) {
    fg_status status = FG_OK;
    for (int i = 0; i < count && status == FG_OK; i++) {
        fg_arena arena;
        fg_arena_init(&arena, t->context);
        status = find_change(t, (i + 1) * tilt, &arena, t->changes[i]);
        fg_arena_free(&arena);
    }
    return status;
}

/* Whether every gradient changed almost in proportion to the tilt, beside the largest change in
 * its variable. */
static bool is_linear(const tilting *t) {
    size_t at = 0;
    for (size_t g = 0; g < t->level->gradient_count; g++) {
        double change = 0;
        double bend = 0;
        for (const size_t end = at + size_of(&t->level->gradients[g]); at < end; at++) {
            change = fmax(change, fabs(t->changes[0][at]));
            bend = fmax(bend, fabs(t->changes[1][at] - 2 * t->changes[0][at]));
        }
        if (bend > 10 * STRENGTH * change) {
            return false;
        }
    }
    return true;
}

/* Leaves the derivative in the first of the changes. Rows that pull on one belief add up, and rows
 * that are independent do not: the tilt is sized for those first, since it rounds less. */
static fg_status differentiate(const tilting *t, double strongest, double strength) {
    if (strength < 1e-10) {
        return find_changes(t, 1, 1);
    }
    double tilt = fmin(1, STRENGTH / fmax(strongest, sqrt(strength * strongest) / 3));
    FG_TRY(find_changes(t, tilt, TILTS));
    if (tilt * strength > 3 * STRENGTH && !is_linear(t)) {
        tilt = STRENGTH / strength;
        FG_TRY(find_changes(t, tilt, TILTS));
    }
    for (size_t i = 0; i < t->size; i++) {
        t->changes[0][i] =
            (18 * t->changes[0][i] - 9 * t->changes[1][i] + 2 * t->changes[2][i]) / (6 * tilt);
    }
    return FG_OK;
}

static fg_status add_derivative(tilting t, double sign, const fg_loss_variable *variables,
                                fg_arena *scratch) {
    const fg_answer *answer = t.level;
    double strongest = 0;
    double strength = 0;
    for (size_t i = 0; i < t.term_count; i++) {
        strongest = fmax(strongest, t.terms[i].strongest);
        strength += t.terms[i].strength;
    }
    for (size_t g = 0; g < answer->gradient_count; g++) {
        t.size += size_of(&answer->gradients[g]);
    }
    for (int i = 0; i < TILTS; i++) {
        t.changes[i] = FG_TAKE(scratch, double, t.size);
    }
    FG_TRY(scratch->status);
    FG_TRY(differentiate(&t, strongest, strength));

    const double *derivative = t.changes[0];
    for (size_t g = 0; g < answer->gradient_count; g++) {
        const fg_gradient *gradient = &answer->gradients[g];
        fg_axpy(size_of(gradient), sign, derivative, variables[gradient->variable->id].gradient);
        derivative += size_of(gradient);
    }
    return FG_OK;
}

fg_status fg_add_belief_gradients(fg_context *context, const fg_graph *graph, const fg_query *query,
                                  const fg_answer *answer, const fg_loss_term *terms, size_t count,
                                  const fg_loss_variable *variables, fg_arena *scratch) {
    tilting t = {context, graph, *query, answer, terms, count, 0, {0}};
    t.query.belief_count = 0;
    t.query.parts = false;
    FG_TRY(add_derivative(t, 1, variables, scratch));

    fg_loss_term *excesses = FG_TAKE(scratch, fg_loss_term, count);
    FG_TRY(scratch->status);
    t.terms = excesses;
    t.term_count = 0;
    for (const fg_loss_term *term = terms; term < terms + count; term++) {
        if (term->excess) {
            fg_loss_term *excess = &excesses[t.term_count++];
            *excess = *term;
            excess->curvature = term->excess;
            excess->centre = term->means;
        }
    }
    return t.term_count > 0 ? add_derivative(t, -1, variables, scratch) : FG_OK;
}
