#include "infer/gaussian/dissection.h"

#include <string.h>

enum { SMALLEST_CUT = 10, WORK_PER_LINK = 8 };

/* A node's mark is the last search that reached it. Those that have their place in the order are
 * marked PLACED more, so that no search enters them. */
#define PLACED 0x80000000U

/* A connected set of nodes with no place yet: order[first] to order[end], with its rim last. */
typedef struct {
    int first, end;
} piece;

typedef struct {
    const fg_adjacency *graph;
    int *order;
    uint32_t *marks;
    uint32_t search;

    /* Of the last search. */
    int *reached;      /* in the order of meeting */
    int *level_starts; /* into that; one more gives the end */
    int level_count;
    int boundary; /* how many placed nodes it touched */

    piece *pending;
    int pending_count;
} dissection;

/* Appends the nodes that `start` is connected with to the `count` reached. Returns the new count.
 */
static int reach_from(dissection *d, int start, int count) {
    const fg_adjacency graph = *d->graph;
    const uint32_t search = d->search;
    int boundary = 0;
    int next = count;
    d->marks[start] = search;
    d->reached[count++] = start;
    for (d->level_count = 0; next < count;) {
        d->level_starts[d->level_count++] = next;
        for (const int end = count; next < end; next++) {
            const int *neighbours = &graph.neighbours[graph.first[d->reached[next]]];
            for (int i = graph.degree[d->reached[next]]; i-- > 0;) {
                const int other = neighbours[i];
                const uint32_t mark = d->marks[other];
                d->reached[count] = other;
                count += mark < search;
                boundary += mark - PLACED < search;
                d->marks[other] = (mark & PLACED) | search;
            }
        }
    }
    d->level_starts[d->level_count] = count;
    d->boundary = boundary;
    return count;
}

/* Sorts order[first] to order[end] into pieces. */
static void find_pieces(dissection *d, int first, int end) {
    int count = 0;
    d->search++;
    for (int i = first; i < end; i++) {
        if (d->marks[d->order[i]] != d->search) {
            const int before = count;
            count = reach_from(d, d->order[i], count);
            d->pending[d->pending_count++] = (piece){first + before, first + count};
        }
    }
    memcpy(d->order + first, d->reached, (size_t)count * sizeof(int));
}

/* The level that is smallest for the sides that it parts, of those that leave neither too large. */
static int choose_level(const dissection *d, int count) {
    int best = 0;
    double best_merit = -1;
    for (int level = 0; level < d->level_count; level++) {
        const double before = d->level_starts[level];
        const double after = count - d->level_starts[level + 1];
        const double merit = before * after / (count - before - after);
        if (before <= 0.8 * count && after <= 0.8 * count && merit > best_merit) {
            best = level;
            best_merit = merit;
        }
    }
    return best;
}

/* Of eliminating `own` nodes that are joined to each other and to `boundary` more. */
static double dense_updates(double own, double boundary) {
    const double width = own + boundary;
    return (width * width * width - boundary * boundary * boundary) / 6;
}

/* Places a separator at the end of the piece, or all of it if it is small. Returns the updates. */
static double cut(dissection *d, piece p) {
    d->search++;
    const int count = reach_from(d, d->order[p.end - 1], 0);
    const int boundary = d->boundary;
    if (count < SMALLEST_CUT || d->level_count < 3) {
        return dense_updates(count, boundary);
    }
    const int level = choose_level(d, count);
    int kept = p.first;
    int placed = p.end;
    for (int i = 0; i < count; i++) {
        const bool separates = i >= d->level_starts[level] && i < d->level_starts[level + 1];
        d->order[separates ? --placed : kept++] = d->reached[i];
        d->marks[d->reached[i]] |= separates ? PLACED : 0;
    }
    /* The levels before the separator are one piece, and already in the order of a search. */
    const int beyond = p.first + d->level_starts[level];
    if (beyond > p.first) {
        d->pending[d->pending_count++] = (piece){p.first, beyond};
    }
    find_pieces(d, beyond, placed);
    return dense_updates(p.end - placed, boundary);
}

fg_status fg_dissect(fg_context *context, const fg_adjacency *graph, double most_updates,
                     fg_arena *scratch, int *order, double *updates) {
    const size_t count = (size_t)graph->node_count;
    dissection d = {.graph = graph,
                    .order = order,
                    .marks = FG_ZEROS(scratch, uint32_t, count),
                    .reached = FG_TAKE(scratch, int, count + 1),
                    .level_starts = FG_TAKE(scratch, int, count + 1),
                    .pending = FG_TAKE(scratch, piece, count)};
    FG_TRY(scratch->status);
    for (int node = 0; node < graph->node_count; node++) {
        order[node] = node;
    }
    find_pieces(&d, 0, graph->node_count);
    const double work_per_node = WORK_PER_LINK * (double)graph->link_count / (double)count;
    for (*updates = 0; d.pending_count > 0 && *updates <= most_updates;) {
        const piece next = d.pending[--d.pending_count];
        FG_TRY(fg_spend(context, work_per_node * (next.end - next.first)));
        *updates += cut(&d, next);
    }
    return FG_OK;
}
