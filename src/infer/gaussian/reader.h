/* A system's terms, one at a time: their equations on the way in, and their posteriors on the way
 * out. A reader is one thread's scratch. */
#ifndef FG_INFER_GAUSSIAN_READER_H
#define FG_INFER_GAUSSIAN_READER_H

#include "base/memory.h"
#include "infer/gaussian/plan.h"

struct fg_sparse {
    fg_context *context;
    fg_arena *arena;
    const fg_network *network;
    const fg_sparse_plan *plan;
    fg_source_of_rows source;
    const fg_block_kernels *kernels;
    double reading_work;       /* of one pass over the terms */
    uint32_t first_multiplier; /* the unknowns from here on are those of multipliers.h */
    double *means;
    fg_loan loan;
    struct fg_factorisation *cholesky, *twofold; /* NULL until each is first tried */
    const fg_frontal_plan *frontal; /* the plan's; or NULL until twofold numbers need one */
    bool needs_twofold;             /* its last undamped solve did, so the next starts with them */
};

/* Room by unknown, for numbers that are done with before the sink is given anything. */
static inline double *fg_take_scratch_vector(const fg_sparse *system, int which) {
    double *lent = system->loan.vectors[which];
    return lent ? lent : FG_TAKE(system->arena, double, system->plan->unknown_count);
}

typedef struct {
    const fg_sparse *system;
    const fg_fronts *fronts;
    uint32_t term;
    fg_equations equations;
    size_t width;
    const uint32_t *columns; /* of the term's front, for each column of its matrix */
    const uint32_t *unknowns;
    uint32_t *column_room, *unknown_room; /* for those, unless the network has them as they are */
    double *whitened;

    /* The posterior of the transformed residual, packed as in fg_linear_posterior. */
    double *multiplier, *complement, *cross;
    double *mean, *cov, *spare;
} fg_reader;

/* For a loop over `count` items that takes `work` in all: spends on a few thousand at a time. */
static inline fg_status fg_spend_on_item(fg_context *context, uint32_t item, uint32_t count,
                                         double work) {
    enum { AT_A_TIME = 4096 };
    return item % AT_A_TIME != 0
               ? FG_OK
               : fg_spend(context, work * (double)fg_min_size(AT_A_TIME, count - item) / count);
}

/* For a loop that reads every term. */
static inline fg_status fg_spend_on_term(const fg_sparse *system, uint32_t term) {
    return fg_spend_on_item(system->context, term, system->network->term_count,
                            system->reading_work);
}

/* Without fronts, a term's columns are 0, 1, 2 and so on. The second makes room for posteriors. */
fg_status fg_reader_init(fg_reader *reader, const fg_sparse *system, const fg_fronts *fronts,
                         fg_arena *arena);
fg_status fg_reader_expect_posteriors(fg_reader *reader, const fg_sink *sink, fg_arena *arena);

/* For the next. */
void fg_reader_list_unknowns(fg_reader *reader);

static inline void fg_reader_read(fg_reader *reader, uint32_t term) {
    const fg_sparse *system = reader->system;
    const fg_network *network = system->network;
    system->source.read(system->source.user, term, &reader->equations);
    reader->term = term;
    if (system->plan->unknown_count != network->node_count) {
        fg_reader_list_unknowns(reader);
        return;
    }
    const uint32_t edge = network->first_edge[term];
    reader->width = network->first_edge[term + 1] - edge;
    reader->unknowns = network->edge_node + edge;
    reader->columns = reader->fronts ? reader->fronts->edge_column + edge : reader->column_room;
}

/* Makes the equations those of x - centre. Their offsets lose nothing to the cancellation. */
void fg_reader_recentre(fg_reader *reader, const double *centre);

/* Writes transform [matrix, offset]. */
void fg_reader_whiten(const fg_reader *reader, fg_block rows);

/* The same, in the reader's own room. */
static inline fg_block fg_reader_whitened(const fg_reader *reader) {
    const fg_equations *equations = &reader->equations;
    const fg_block rows = {reader->whitened, reader->width + 1};
    if (equations->height != 1) {
        fg_reader_whiten(reader, rows);
        return rows;
    }
    const double weight = equations->transform ? *equations->transform : 1;
    for (size_t j = 0; j < reader->width; j++) {
        rows.data[j] = weight * equations->matrix[j];
    }
    rows.data[reader->width] = weight * *equations->offset;
    return rows;
}

/* Adds the soft rows' shares to the diagonal of H, which is by unknown. */
void fg_reader_add_precisions(const fg_reader *reader, double *diagonal);

/* Takes the posterior that has been filled in back through the transform, and on to the sink. `cov`
 * is that of the front. */
void fg_reader_give(fg_reader *reader, fg_block cov, const fg_sink *sink);

/* Marks the cliques from which the sink wants something, and their ancestors. */
fg_status fg_mark_wanted(const fg_fronts *fronts, const fg_sink *sink, fg_arena *arena,
                         const bool **wanted);

/* Gives the sink a clique's own nodes, from the mean and covariance of its front. */
void fg_give_nodes(const fg_sparse *system, const fg_fronts *fronts, uint32_t clique,
                   const double *mean, fg_block cov, const fg_sink *sink);

#endif
