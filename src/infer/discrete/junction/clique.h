/* One clique of a junction tree at work, tile by tile (see plan.h).
 *
 * Its potential is the product of its terms and of its children's messages, held as probabilities
 * or as their logarithms. Everything here may run on any thread, with that thread's lane. */
#ifndef FG_INFER_DISCRETE_JUNCTION_CLIQUE_H
#define FG_INFER_DISCRETE_JUNCTION_CLIQUE_H

#include "infer/discrete/junction_tree.h"
#include "infer/discrete/table_kernels.h"

/* One thread's scratch. */
typedef struct {
    double *tile, *converted; /* each of the plan's largest_tile */
    double *yield;
    size_t *offsets;
    size_t *edge_strides;
} fg_lane;

/* The numbers of one run. */
typedef struct {
    const fg_junction_task *task;
    const fg_network *network;
    const fg_junction_plan *plan;
    const fg_table_kernels *kernels;
    fg_isa isa;
    bool in_logs, counts_wanted;
    bool maximises; /* in logs, where it would otherwise sum */

    /* To each clique's parent; the outward pass puts the replies in their place. */
    double *messages;

    /* By clique: the logarithm of what its message was divided by; to base 2 unless in_logs. */
    double *shifts;

    double *kept; /* NULL if there is no outward pass */
    bool *needed; /* by clique: the outward pass has to visit it */
    fg_lane *lanes;
} fg_calibration;

typedef struct {
    const fg_calibration *run;
    const fg_lane *lane;
    const fg_clique_layout *layout;
    uint32_t index, rank;
    uint32_t tile_start, tile_end; /* the tile's axes */
    uint32_t axes[FG_MOST_TABLE_AXES];
    uint32_t states[FG_MOST_TABLE_AXES]; /* of the other axes, at this tile */
    size_t strides[FG_MOST_TABLE_AXES];  /* of the operand in hand */
    fg_table tile;
} fg_tiled_clique;

/* Starts at the first tile. A table that is kept between the passes is its own tile. */
void fg_clique_open(fg_tiled_clique *clique, const fg_calibration *run, uint32_t index, int lane);

/* Likewise for its own axes alone, on the calling thread. The caller sets the separator's states.
 */
void fg_clique_open_slice(fg_tiled_clique *clique, const fg_calibration *run, uint32_t index);

/* False after the last tile, when it is back at the first. */
bool fg_clique_next_tile(fg_tiled_clique *clique);

/* These take an operand in hand: a term, a child's message, its own, or one axis alone. */
fg_table_view fg_clique_take_term(fg_tiled_clique *clique, uint32_t term);
void fg_clique_take_child(fg_tiled_clique *clique, uint32_t child);
void fg_clique_take_separator(fg_tiled_clique *clique);
void fg_clique_take_axis(fg_tiled_clique *clique, uint32_t axis);

/* Where this tile starts in the operand in hand. */
size_t fg_clique_operand_start(const fg_tiled_clique *clique);

/* These treat `numbers` as the operand in hand. */
void fg_clique_combine(const fg_tiled_clique *clique, fg_combination how, const double *numbers);
void fg_clique_project(const fg_tiled_clique *clique, double *numbers);

/* Fills the tile with the potential. */
void fg_clique_form_potential(fg_tiled_clique *clique);

static inline double *fg_message_of(const fg_calibration *run, uint32_t clique) {
    return run->messages + run->plan->layouts[clique].message_at;
}

static inline bool fg_is_node_wanted(const fg_calibration *run, uint32_t node) {
    return run->task->source->wants_node(run->task->user, node);
}

static inline fg_combination fg_product_in(const fg_calibration *run) {
    return run->in_logs ? FG_ADD : FG_MULTIPLY;
}

#endif
