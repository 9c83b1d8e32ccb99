#include "infer/discrete/junction/clique.h"

#include <math.h>

#include "math/dense.h"
#include "math/vector.h"

/* A sum of very many logarithms is brought back to zero this often, or its rounding would show. */
enum { OPERANDS_PER_CENTRING = 64 };

void fg_clique_open(fg_tiled_clique *clique, const fg_calibration *run, uint32_t index, int lane) {
    const fg_clique_tree *tree = &run->plan->tree;
    const fg_clique_layout *layout = &run->plan->layouts[index];
    const uint32_t *members = tree->members + tree->first_member[index];
    clique->run = run;
    clique->lane = &run->lanes[lane];
    clique->layout = layout;
    clique->index = index;
    clique->tile_start = layout->leading_axes;
    clique->rank = (uint32_t)(tree->first_member[index + 1] - tree->first_member[index]);
    clique->tile_end = clique->rank;
    for (uint32_t axis = 0; axis < clique->rank; axis++) {
        clique->axes[axis] = run->network->sizes[members[axis]];
        clique->states[axis] = 0;
    }
    const bool is_kept = run->kept && layout->kept_at != FG_NOT_KEPT;
    clique->tile = (fg_table){.entries = is_kept ? run->kept + layout->kept_at : clique->lane->tile,
                              .size = layout->tile_size,
                              .rank = clique->rank - layout->leading_axes,
                              .axes = clique->axes + layout->leading_axes,
                              .offsets = clique->lane->offsets};
}

void fg_clique_open_slice(fg_tiled_clique *clique, const fg_calibration *run, uint32_t index) {
    fg_clique_open(clique, run, index, 0);
    clique->tile_start = clique->tile_end = run->plan->tree.own_count[index];
    fg_table *tile = &clique->tile;
    tile->size = 1;
    while (clique->tile_start > 0 &&
           tile->size * clique->axes[clique->tile_start - 1] <= run->plan->largest_tile) {
        tile->size *= clique->axes[--clique->tile_start];
    }
    tile->rank = clique->tile_end - clique->tile_start;
    tile->axes = clique->axes + clique->tile_start;
}

/* The first axis moves fastest, so that the tiles which sum into the same part of the separator
 * come together. */
bool fg_clique_next_tile(fg_tiled_clique *clique) {
    for (uint32_t axis = 0; axis < clique->tile_start; axis++) {
        if (++clique->states[axis] < clique->axes[axis]) {
            return true;
        }
        clique->states[axis] = 0;
    }
    return false;
}

static void clear_strides(fg_tiled_clique *clique) {
    enum { FEW = 8 }; /* a constant length is cleared without a call */
    memset(clique->strides, 0, FEW * sizeof(size_t));
    if (clique->rank > FEW) {
        memset(clique->strides, 0, sizeof clique->strides);
    }
}

fg_table_view fg_clique_take_term(fg_tiled_clique *clique, uint32_t term) {
    const fg_network *network = clique->run->network;
    const uint32_t *edges = &network->first_edge[term];
    size_t *edge_strides = clique->lane->edge_strides;
    const fg_junction_task *task = clique->run->task;
    const fg_table_view view = task->source->table(task->user, term, edge_strides);
    clear_strides(clique);
    for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
        if (network->sizes[network->edge_node[edge]] > 1) {
            clique->strides[clique->run->plan->tree.edge_place[edge]] =
                edge_strides[edge - edges[0]];
        }
    }
    return view;
}

void fg_clique_take_child(fg_tiled_clique *clique, uint32_t child) {
    const fg_clique_tree *tree = &clique->run->plan->tree;
    const size_t separator = tree->first_member[child] + tree->own_count[child];
    clear_strides(clique);
    size_t stride = 1;
    for (size_t member = tree->first_member[child + 1]; member-- > separator;) {
        clique->strides[tree->in_parent[member]] = stride;
        stride *= clique->axes[tree->in_parent[member]];
    }
}

void fg_clique_take_separator(fg_tiled_clique *clique) {
    const uint32_t own_count = clique->run->plan->tree.own_count[clique->index];
    clear_strides(clique);
    size_t stride = 1;
    for (uint32_t axis = clique->rank; axis-- > own_count; stride *= clique->axes[axis]) {
        clique->strides[axis] = stride;
    }
}

void fg_clique_take_axis(fg_tiled_clique *clique, uint32_t axis) {
    clear_strides(clique);
    clique->strides[axis] = 1;
}

size_t fg_clique_operand_start(const fg_tiled_clique *clique) {
    size_t start = 0;
    for (uint32_t axis = 0; axis < clique->tile_start; axis++) {
        start += clique->states[axis] * clique->strides[axis];
    }
    for (uint32_t axis = clique->tile_end; axis < clique->rank; axis++) {
        start += clique->states[axis] * clique->strides[axis];
    }
    return start;
}

static const size_t *tile_strides(const fg_tiled_clique *clique) {
    return clique->strides + clique->tile_start;
}

void fg_clique_combine(const fg_tiled_clique *clique, fg_combination how, const double *numbers) {
    clique->run->kernels->combine(&clique->tile, how, numbers + fg_clique_operand_start(clique),
                                  tile_strides(clique));
}

void fg_clique_project(const fg_tiled_clique *clique, double *numbers) {
    clique->run->kernels->project(&clique->tile, numbers + fg_clique_operand_start(clique),
                                  tile_strides(clique));
}

/* Packs this tile's part of the operand in hand, taking its logarithm or undoing that, and takes
 * the copy in hand. */
static const double *convert_operand(fg_tiled_clique *clique, const double *numbers) {
    const fg_calibration *run = clique->run;
    uint32_t axes[FG_MOST_TABLE_AXES];
    fg_table part = clique->tile;
    part.entries = clique->lane->converted;
    part.axes = axes + clique->tile_start;
    part.size = 1;
    for (uint32_t axis = clique->tile_start; axis < clique->tile_end; axis++) {
        axes[axis] = clique->strides[axis] == 0 ? 1 : clique->axes[axis];
        part.size *= axes[axis];
    }
    run->kernels->combine(&part, FG_COPY, numbers + fg_clique_operand_start(clique),
                          tile_strides(clique));
    if (run->in_logs) {
        fg_log_all(run->isa, part.size, part.entries, part.entries);
    } else {
        fg_exp_all(run->isa, part.size, part.entries, 0, part.entries);
    }
    size_t stride = 1;
    for (uint32_t axis = clique->rank; axis-- > 0;) {
        const bool varies = axis >= clique->tile_start && axis < clique->tile_end && axes[axis] > 1;
        clique->strides[axis] = varies ? stride : 0;
        stride *= varies ? axes[axis] : 1;
    }
    return part.entries;
}

/* The clique's operands are its children's messages and then its terms. */
static const double *take_operand(fg_tiled_clique *clique, size_t operand, size_t child_count) {
    const fg_calibration *run = clique->run;
    const fg_clique_tree *tree = &run->plan->tree;
    if (operand < child_count) {
        const uint32_t child = tree->children[tree->first_child[clique->index] + operand];
        fg_clique_take_child(clique, child);
        return fg_message_of(run, child);
    }
    const uint32_t term = tree->terms[tree->first_term[clique->index] + operand - child_count];
    const fg_table_view view = fg_clique_take_term(clique, term);
    return view.in_logs == run->in_logs ? view.values : convert_operand(clique, view.values);
}

/* Returns what it takes from every entry. */
static double centre_logs(const fg_tiled_clique *clique) {
    const fg_table *tile = &clique->tile;
    const double most = fg_largest(clique->run->isa, tile->size, tile->entries);
    const double shift = isfinite(most) ? most : 0;
    clique->run->kernels->rescale(tile->size, 1, -shift, tile->entries);
    return shift;
}

void fg_clique_form_potential(fg_tiled_clique *clique) {
    const fg_calibration *run = clique->run;
    const fg_clique_tree *tree = &run->plan->tree;
    const uint32_t index = clique->index;
    const size_t child_count = tree->first_child[index + 1] - tree->first_child[index];
    const size_t count = child_count + (tree->first_term[index + 1] - tree->first_term[index]);
    if (count == 0) {
        fg_fill(clique->tile.size, run->in_logs ? 0 : 1, clique->tile.entries);
    }
    double set_aside = 0;
    for (size_t operand = 0; operand < count; operand++) {
        const double *numbers = take_operand(clique, operand, child_count);
        fg_clique_combine(clique, operand == 0 ? FG_COPY : fg_product_in(run), numbers);
        if (run->in_logs && (operand + 1) % OPERANDS_PER_CENTRING == 0) {
            set_aside += centre_logs(clique);
        }
    }
    if (set_aside != 0) {
        run->kernels->rescale(clique->tile.size, 1, set_aside, clique->tile.entries);
    }
}
