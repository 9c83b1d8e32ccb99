/* Forms: what a plate of factors looks like to a solver, and what the solver tells it in return.
 *
 * A solver adds the derivatives of -log Z with respect to a form's numbers into the form's
 * adjoints. Energies, gradients and expected statistics are all read off those, so no solver knows
 * a factor type, and no factor type knows a solver. */
#ifndef FG_GRAPH_FORM_H
#define FG_GRAPH_FORM_H

#include <stdbool.h>
#include <stddef.h>

#include "math/rows.h"

typedef enum {
    FG_FORM_NONE,   /* the ports are the arguments that are not known */
    FG_FORM_TABLE,  /* a number for each joint state of the ports, the last port fastest */
    FG_FORM_LINEAR, /* the density N(r; 0, cov) of r = sum over ports of matrix x - offset */
} fg_form_kind;

/* An argument that the form is a function of. It may be known in some rows or components, or in
 * all: the form is the same, and the solver substitutes what is known. */
typedef struct {
    int argument;
    size_t size;      /* states, or components */
    fg_rows matrix;   /* linear: height x size */
    fg_sums d_matrix; /* linear */
    bool learns;      /* set by the factor type: pull_back will read d_matrix */
    bool negated;     /* the matrix is minus what is held; only chains' solvers see such a port */
} fg_port;

/* A table of logarithms over one port, with a row for each of the plate's, that is never held. Its
 * rows are worked out as a solver comes to them, at most FG_STRIP at a time, as a strip for each
 * entry (math/strips.h). Threads may call it at once, each as a different `reader`. */
enum { FG_STREAM_READERS = 2 };
typedef struct fg_stream {
    void (*score)(const struct fg_stream *stream, int reader, size_t first, size_t count,
                  double *strips);

    /* Takes the rows' probabilities, which it spoils, and adds their sum to one row of counts. It
     * keeps whatever else pull_back will need of them, unless it is told to forget. */
    void (*credit)(const struct fg_stream *stream, int reader, size_t first, size_t count,
                   double *strips, double *counts);
    void (*forget)(const struct fg_stream *stream);
} fg_stream;

typedef struct {
    fg_form_kind kind;
    fg_port *ports;
    int port_count;
    int child; /* the port over which the form is normalised, or -1; if linear, its matrix is I */

    /* 1 + an argument, not a port, over which the factor is normalised and which the type has
     * itself integrated out where it is missing; or 0. The form stands if nothing else touches it
     * there. */
    int integrated;
    void *working; /* the type's own, from `lower` to `pull_back` */

    /* FG_FORM_TABLE */
    size_t size;   /* entries of one table */
    fg_rows table; /* finite and not negative; or logarithms, which may be minus infinity */
    bool in_logs;
    fg_sums counts;          /* the probability of each entry, which is -d(-log Z)/d log table */
    const fg_stream *stream; /* if not NULL, in place of the table; only chains' solvers see one */

    /* FG_FORM_LINEAR. With the multiplier u = inverse(cov) E[r], and its variance's complement
     * D = inverse(cov) - inverse(cov) Cov(r) inverse(cov), both finite as cov becomes singular:
     *     d_offset = -u
     *     d_cov    = (D - u u') / 2
     *     d_matrix = u E[x]' + inverse(cov) Cov(r, x) */
    size_t height;
    fg_rows offset; /* height */
    fg_rows cov;    /* height x height: symmetric, positive semidefinite */
    fg_sums d_offset;
    fg_sums d_cov;
} fg_form;

/* Whether it came from a type's `stream`, and so must be replaced if no chain takes it. */
static inline bool fg_is_for_chains(const fg_form *form) {
    bool negated = false;
    for (int i = 0; i < form->port_count; i++) {
        negated |= form->ports[i].negated;
    }
    return negated || form->stream;
}

#endif
