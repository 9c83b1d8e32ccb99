/* What belief propagation needs to know about one family of messages. Cavities, schedules, the
 * Bethe free energy and the store are written once, over this table.
 *
 * A message is a run of numbers whose meaning only its algebra knows; `size` is that of its node. A
 * term's messages, and its cavities, lie one after another in the order of its edges. Logarithms of
 * masses are minus infinity at a contradiction, and plus infinity where the integral diverges. */
#ifndef FG_INFER_BP_ALGEBRA_H
#define FG_INFER_BP_ALGEBRA_H

#include "infer/component.h"

enum { FG_FEW_MESSAGES = 6 };

typedef struct {
    size_t (*width)(size_t size); /* numbers in a message */
    void (*flatten)(size_t size, double *message);
    double (*log_of_flat)(size_t size); /* the value that a flat message has everywhere */

    /* Readies the terms, each raised to its exponent unless those are NULL, and some scratch, which
     * the calls below get as `self`. It holds nothing for each term, but reads it anew at each use,
     * until `keep` trades memory from the same arena for speed. That may be called again. */
    fg_status (*open)(const fg_component *component, const double *exponents, fg_arena *arena,
                      void **self);
    fg_status (*keep)(void *self, fg_arena *arena);

    /* Roughly, in nanoseconds, of a term's `send`. */
    double (*work)(const fg_component *component, uint32_t term);

    /* A shortcut to the product of from one to FG_FEW_MESSAGES. False, with the product spoilt,
     * unless they are ordinary ones. */
    bool (*multiply_few)(size_t size, const double *const *messages, size_t count, double *product);

    /* a b = exp(*log_scale) product, where product may be a, and log_scale NULL. This and `send`
     * return false at a contradiction. */
    bool (*multiply)(void *self, size_t size, const double *a, const double *b, double *product,
                     double *log_scale);

    /* The message along each edge, from the cavities of the others. */
    bool (*send)(void *self, uint32_t term, const double *cavities, double *messages);

    /* How far a message has moved, from 0 to 1, or infinity if it has diverged. Beside a cavity,
     * moves too small to matter to the belief count for little; with NULL, every digit counts. */
    double (*distance)(void *self, size_t size, const double *cavity, const double *old,
                       const double *message);

    /* Mixes a share of the old message in. What the new one rules out
     * stays ruled out. */
    void (*damp)(void *self, size_t size, double share, const double *old, double *message);

    /* The log of the integral of a message, and of a term times its cavities. */
    double (*weigh)(void *self, size_t size, const double *message);
    double (*weigh_term)(void *self, uint32_t term, const double *cavities);

    void (*give_marginal)(void *self, uint32_t node, const double *belief);
    void (*give_adjoints)(void *self, uint32_t term, const double *cavities);
} fg_message_algebra;

/* Messages are weights (discrete/weights.h) that sum to one. */
extern const fg_message_algebra fg_discrete_algebra;

/* Messages are equations (gaussian/equations.h). */
extern const fg_message_algebra fg_gaussian_algebra;

static inline const fg_message_algebra *fg_algebra_of(const fg_component *component) {
    return component->kind == FG_FORM_TABLE ? &fg_discrete_algebra : &fg_gaussian_algebra;
}

#endif
