/* How a document names an edge: by a factor, a row of it and a channel (factord/messages.h). */
#ifndef FG_INFER_BP_STORE_ADDRESSES_H
#define FG_INFER_BP_STORE_ADDRESSES_H

#include "factord/messages.h"
#include "infer/bp/passing.h"

typedef struct {
    char text[64];
} fg_channel_label;

fg_channel_label fg_label_argument(const fg_factor *factor, int argument);

/* Fails with `otherwise` if there is none of that name. */
fg_status fg_find_addressed_factor(fg_error *error, const fg_graph *graph, const char *name,
                                   fg_status otherwise, const fg_factor **factor);

static inline const fg_factor *fg_edge_factor(const fg_passing *passing, uint32_t edge) {
    return fg_plate_of(passing->component, fg_term_at(passing, edge))->batch.factor;
}

static inline uint32_t fg_edge_row(const fg_passing *passing, uint32_t edge) {
    return fg_network_term(passing->network, fg_term_at(passing, edge)).row;
}

#endif
