/* Rules of quadrature for the standard normal, each made when it is first wanted. */
#ifndef FG_INFER_EP_RULES_H
#define FG_INFER_EP_RULES_H

#include "factord/arena.h"

/* The first few are for one number, in the order of their cost. */
typedef enum {
    FG_RULE_SHORT, /* for a belief so narrow that the density's logarithm is nearly a parabola */
    FG_RULE_USUAL,
    FG_RULE_LONG,
    FG_RULE_LONGEST,
    FG_RULE_FOR_TWO,
    FG_RULE_FOR_THREE,
    FG_RULE_FOR_FOUR,
    FG_RULE_COUNT
} fg_rule_name;

enum { FG_FEWEST_POINTS = 5, FG_MOST_POINTS = 129 /* for one number */, FG_PROBES = 3 };

typedef struct {
    size_t size, count;
    double *t; /* count x size */
    double *weights;

    /* For one number: count x FG_PROBES values of functions whose means are zero if the rule
     * resolves a density. Its error is about the square of those means. */
    double *probes;
    double tolerated_roughness; /* the sum of their sizes */
} fg_quadrature_rule;

/* Start with the arena, and zeros. */
typedef struct {
    fg_arena *arena;
    fg_quadrature_rule made[FG_RULE_COUNT];
} fg_rules;

fg_status fg_find_rule(fg_rules *rules, fg_rule_name name, const fg_quadrature_rule **rule);

static inline fg_rule_name fg_usual_rule(size_t size) {
    return size == 1 ? FG_RULE_USUAL : (fg_rule_name)(FG_RULE_FOR_TWO + size - 2);
}

#endif
