/* The Inferencer: a graph that shapes belief propagation on the graphs that it is attached to
 * (attachment.h).
 *
 * It is an open model of one directed edge, applied at every edge with the same parameters. Its
 * inputs are features of the edge, and its outputs say how the message is sent there; both go by
 * name, and docs/inferencer.md lists the names. Each variable between them is the mean of one
 * factor, such as a `gaussian` or a `network`. */
#ifndef FACTORD_INFERENCER_H
#define FACTORD_INFERENCER_H

#include "factord/learn.h"

/* Refuses, as FG_INVALID, a graph that is no Inferencer, naming the variable or factor at fault. */
fg_status fg_check_inferencer(fg_context *context, const fg_graph *inferencer);

typedef enum {
    FG_FOR_ACCURACY, /* lower the error in marginals */
    FG_FOR_SPEED,    /* lower the logarithm of the sweeps that convergence takes */
} fg_aim;

/* "accuracy" and "speed", ending with NULL. */
extern const char *const fg_aim_names[];

typedef struct {
    const char *name; /* for errors */
    const fg_graph *graph;
    double weight;
} fg_lesson;

typedef struct {
    fg_aim aim;
    const fg_lesson *lessons;
    size_t count;
    fg_method truth; /* for accuracy: the method whose marginals are the right ones */
} fg_course;

/* fg_train, with the course's weighted mean as the objective, plus any priors on the parameters.
 * The options' `batch` is of lessons, and their `sweeps` are those that the lessons run under. */
fg_status fg_teach(fg_context *context, const fg_graph *inferencer, const fg_course *course,
                   const fg_train_options *options, fg_arena *arena, fg_training *training);

#endif
