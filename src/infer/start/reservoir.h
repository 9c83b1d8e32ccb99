/* A sample of at most a thousand or so rows from data of any length, and its moments. */
#ifndef FG_INFER_START_RESERVOIR_H
#define FG_INFER_START_RESERVOIR_H

#include "base/random.h"
#include "graph/revision.h"

/* Rows drawn evenly at random from some data, with NaN in its gaps. */
typedef struct {
    size_t size, count;
    const double *rows;
    const double *mean, *variance; /* of each component; a variance is above zero */
} fg_sample;

/* It starts as all zeros. */
typedef struct {
    fg_sample sample; /* its moments are NULL until it is read */
    double *rows;
    size_t capacity, offered;
    size_t passing; /* rows that it is yet to pass over before it keeps another */
} fg_reservoir;

/* What reservoirs are filled with. */
typedef struct {
    fg_context *context;
    fg_arena *arena;
    fg_random random;
} fg_sampler;

/* Each row that is not wholly missing has the same chance to be kept, in whichever call it comes.
 */
fg_status fg_offer_rows(fg_sampler *sampler, const double *rows, size_t count, size_t size,
                        fg_reservoir *into);
fg_status fg_offer_data(fg_sampler *sampler, const fg_graph *graph, const fg_variable *variable,
                        fg_arena *scratch, fg_reservoir *into);

/* Comes after all offers. *sample is NULL if the reservoir is empty, or NULL itself. */
fg_status fg_read_reservoir(const fg_sampler *sampler, fg_reservoir *from,
                            const fg_sample **sample);

#endif
