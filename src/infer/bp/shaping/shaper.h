/* The hook by which something outside shapes belief propagation: a function from what is known at
 * an edge to how the message is sent there. It is heeded only on terms that lie on loops or between
 * them, so a tree's answer never changes.
 *
 * With counting number c and emphasis e for a term f (the means over its edges), and correction g
 * for an edge, whose message is m and whose cavity is n,
 *
 *     m <- (integral of f^(e/c) x the product over the other edges of n m^(1 - 1/c)) ^ (g c).
 *
 * With e = g = 1 that is fractional belief propagation (Wiegerinck and Heskes, 2003). The other
 * controls change only the way to the fixed points. */
#ifndef FG_INFER_BP_SHAPING_SHAPER_H
#define FG_INFER_BP_SHAPING_SHAPER_H

#include "factord/graph.h"

/* X(constant, name). docs/inferencer.md defines them. Those before FG_MESSAGE_MEAN follow from the
 * terms alone. The rest are live: they follow from the messages as they are, or from FG_CHANGE on,
 * from the way by which those were reached. */
#define FG_FEATURES(X)                                                                             \
    X(FG_INWARDNESS, "inward")                                                                     \
    X(FG_STRENGTH, "strength")                                                                     \
    X(FG_STRENGTH_BEHIND, "strength_behind")                                                       \
    X(FG_STRENGTH_AHEAD, "strength_ahead")                                                         \
    X(FG_CERTAINTY_BEHIND, "certainty_behind")                                                     \
    X(FG_CERTAINTY_AHEAD, "certainty_ahead")                                                       \
    X(FG_LOOPS, "loops")                                                                           \
    X(FG_LOOPS_BACK, "loops_back")                                                                 \
    X(FG_LOOPS_ABSOLUTE, "loops_absolute")                                                         \
    X(FG_LOOPS_SQUARED, "loops_squared")                                                           \
    X(FG_LOOPS_BEHIND, "loops_behind")                                                             \
    X(FG_LOOPS_AHEAD, "loops_ahead")                                                               \
    X(FG_MESSAGE_MEAN, "message_mean")                                                             \
    X(FG_MESSAGE_CERTAINTY, "message_certainty")                                                   \
    X(FG_CHANGE, "change")                                                                         \
    X(FG_STRAIGHTNESS, "straightness")                                                             \
    X(FG_SWEEP, "sweep")

/* X(constant, name, the first feature that it may not follow, what changes nothing, least, most).
 * From FG_COUNTING_NUMBER on they move the fixed points. */
#define FG_CONTROLS(X)                                                                             \
    X(FG_DAMPING, "damping", FG_FEATURE_COUNT, 0, -0.95, 0.95)                                     \
    X(FG_MOMENTUM, "momentum", FG_FEATURE_COUNT, 0, -0.95, 0.95)                                   \
    X(FG_EXTRAPOLATION, "extrapolation", FG_FEATURE_COUNT, 0, 0, 1)                                \
    X(FG_PRIORITY, "priority", FG_FEATURE_COUNT, 1, 1, 1000)                                       \
    X(FG_COUNTING_NUMBER, "counting_number", FG_MESSAGE_MEAN, 1, 0.1, 100)                         \
    X(FG_EMPHASIS, "emphasis", FG_MESSAGE_MEAN, 1, 0.01, 100)                                      \
    X(FG_CORRECTION, "correction", FG_CHANGE, 1, 0.01, 10)

#define FG_CONSTANT(constant, ...) constant,
typedef enum { FG_FEATURES(FG_CONSTANT) FG_FEATURE_COUNT } fg_feature;
typedef enum { FG_CONTROLS(FG_CONSTANT) FG_CONTROL_COUNT } fg_control;
#undef FG_CONSTANT

static inline bool fg_is_live(int feature) {
    return feature >= FG_MESSAGE_MEAN;
}

typedef struct {
    fg_feature first_barred;
    double plain, least, most;
} fg_control_limits;

/* By constant. The names end with NULL. */
extern const char *const fg_feature_names[];
extern const char *const fg_control_names[];
extern const fg_control_limits fg_limits_of[];

enum { FG_EDGES_AT_ONCE = 512 };

/* A run of at most that many edges. Each array starts at the first of them. */
typedef struct {
    size_t first, count;
    const double *features[FG_FEATURE_COUNT];
    double *controls[FG_CONTROL_COUNT];
} fg_edge_run;

typedef struct fg_shaper {
    bool reads[FG_FEATURE_COUNT];
    bool sets[FG_CONTROL_COUNT];
    bool live[FG_CONTROL_COUNT]; /* it follows a live feature */

    /* Readies the shaper for a network. *state is in the arena. */
    fg_status (*start)(const struct fg_shaper *self, fg_context *context, size_t edge_count,
                       fg_arena *arena, void **state);

    /* Gives either the controls that are not live, from the features that are not; or, any number
     * of times after that, the live controls from the live features. */
    fg_status (*evaluate)(void *state, const fg_edge_run *edges, bool live);
} fg_shaper;

/* The shaper that a graph stands for. It borrows from the arena and from the graph. Like the
 * catalogue of factor types, it is defined above this layer: with the Inferencer. */
fg_status fg_shaper_from(fg_context *context, const fg_graph *inferencer, fg_arena *arena,
                         const fg_shaper **shaper);

#endif
