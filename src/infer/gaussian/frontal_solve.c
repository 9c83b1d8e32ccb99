/* The multifrontal method's substitutions, and its selected inversion. The right side is a column
 * of the panels. */
#include "infer/gaussian/frontal.h"

typedef struct {
    const fg_frontal *factors;
    double *x;
} substitution;

/* Lays a clique's panel out for the kernels. */
static const double *open_panel(const fg_frontal *factors, int lane, uint32_t clique) {
    for (size_t plane = 0; plane < factors->planes; plane++) {
        const fg_upper kept = fg_kept_panel(factors, clique, plane);
        fg_copy_upper(factors, kept.packed ? factors->plan->fronts.own[clique] : 0, kept.stride,
                      kept, fg_upper_of(fg_panel_on(factors, lane, clique, plane)));
    }
    return fg_panel_on(factors, lane, clique, 0).data;
}

/* A row of doubles is a panel by itself, so it need not be laid out. */
static void solve_by_rows(const fg_frontal *factors, fg_front_shape shape, fg_upper panel,
                          double *vector) {
    for (size_t i = shape.own; i-- > 0;) {
        factors->cholesky->system->kernels->solve_backward(
            (fg_front_shape){.own = 1, .width = shape.width - i}, fg_upper_row(panel, i) + i,
            vector + i);
    }
}

/* Solves for a clique's own unknowns, given those of its separator. x has the factor's planes. */
static void substitute_back(const fg_frontal *factors, int lane, uint32_t clique, double *x) {
    const fg_front front = fg_front_of(&factors->plan->fronts, clique);
    const fg_front_shape shape = fg_shape_of(front);
    const size_t count = factors->cholesky->system->plan->unknown_count;
    double *vector = factors->lanes[lane].vector;
    for (size_t plane = 0; plane < factors->planes; plane++) {
        const fg_upper kept = fg_kept_panel(factors, clique, plane);
        for (size_t i = 0; i < front.own; i++) {
            vector[plane * shape.stride + i] = fg_upper_row(kept, i)[front.width + FG_RIGHT_SIDE];
        }
        for (size_t j = front.own; j < front.width; j++) {
            vector[plane * shape.stride + j] = x[plane * count + front.unknowns[j]];
        }
    }
    const fg_upper panel = fg_kept_panel(factors, clique, 0);
    if (factors->planes == 1) {
        solve_by_rows(factors, shape, panel, vector);
    } else {
        factors->kernels.solve_backward(shape, &panel, vector);
    }
    for (size_t plane = 0; plane < factors->planes; plane++) {
        for (size_t i = 0; i < front.own; i++) {
            x[plane * count + front.unknowns[i]] = vector[plane * shape.stride + i];
        }
    }
}

static bool solve_job(void *user, uint32_t job, int lane) {
    const substitution *pass = user;
    const fg_buckets *cliques = &pass->factors->plan->cliques;
    for (uint32_t at = cliques->first[job + 1]; at-- > cliques->first[job];) {
        substitute_back(pass->factors, lane, cliques->items[at], pass->x);
    }
    return true;
}

fg_status fg_frontal_solve(const fg_factorisation *cholesky, double *x) {
    const fg_sparse *system = cholesky->system;
    const fg_frontal *factors = cholesky->factors;
    double *twofold = x == system->means ? factors->means : factors->deviation;
    substitution pass = {factors, twofold ? twofold : x};
    uint32_t stopped_at;
    FG_TRY(fg_clique_tree_walk(system->context, &factors->plan->jobs, FG_OUTWARD,
                               factors->plan->job_work, solve_job, &pass, &stopped_at));
    if (twofold) {
        memcpy(x, twofold, system->plan->unknown_count * sizeof *x);
    }
    return FG_OK;
}

double fg_frontal_load(const fg_factorisation *cholesky, double *x) {
    const fg_frontal *factors = cholesky->factors;
    const fg_fronts *fronts = &factors->plan->fronts;
    double *vector = factors->lanes[0].vector;
    double explained = 0;
    for (uint32_t clique = 0; clique < fronts->tree.clique_count; clique++) {
        const fg_front front = fg_front_of(fronts, clique);
        const fg_upper panel = fg_kept_panel(factors, clique, 0);
        for (size_t j = 0; j < front.width; j++) {
            vector[j] = x[front.unknowns[j]];
        }
        cholesky->system->kernels->solve_forward(fg_shape_of(front), open_panel(factors, 0, clique),
                                                 vector);
        for (size_t i = 0; i < front.own; i++) {
            double *row = fg_upper_row(panel, i);
            row[front.width + FG_RIGHT_SIDE] = row[i] * vector[i];
            explained += row[i] * vector[i] * vector[i];
        }
        for (size_t j = front.own; j < front.width; j++) {
            x[front.unknowns[j]] = vector[j];
        }
    }
    return explained;
}

void fg_frontal_load_noise(const fg_factorisation *cholesky, fg_random *random, double *x) {
    const fg_frontal *factors = cholesky->factors;
    (void)x;
    for (uint32_t clique = 0; clique < factors->plan->fronts.tree.clique_count; clique++) {
        const fg_front front = fg_front_of(&factors->plan->fronts, clique);
        for (size_t plane = 0; plane < factors->planes; plane++) {
            const fg_upper panel = fg_kept_panel(factors, clique, plane);
            for (size_t i = 0; i < front.own; i++) {
                double *row = fg_upper_row(panel, i);
                row[front.width + FG_RIGHT_SIDE] =
                    plane == 0 ? sqrt(row[i]) * fg_random_normal(random) : 0;
            }
        }
    }
}

/* In the inversion each front becomes the covariance of its clique, starting from that of its
 * separator, which is part of its parent's. */
typedef struct {
    const fg_frontal *factors;
    const fg_sink *sink;
    const bool *wanted; /* by clique */
} inversion;

static void gather(fg_front child, fg_block parent, fg_upper separator) {
    const uint32_t *places = child.in_parent;
    for (size_t i = 0; i < child.separator; i++) {
        const double *from = fg_block_row(parent, places[i]);
        double *to = fg_upper_row(separator, i);
#pragma GCC unroll 4
        for (size_t j = separator.packed ? i : 0; j < child.separator; j++) {
            to[j] = from[places[j]];
        }
    }
}

/* Fills in both triangles, a band of rows at a time so that the mirror image is whole lines. */
static void unpack(size_t size, fg_upper parcel, fg_upper square) {
    for (size_t first = 0; first < size; first += FG_MAX_WIDTH) {
        const size_t end = fg_min_size(size, first + FG_MAX_WIDTH);
        for (size_t i = first; i < end; i++) {
            memcpy(fg_upper_row(square, i) + i, fg_upper_row(parcel, i) + i,
                   (size - i) * sizeof(double));
        }
        for (size_t j = first; j < size; j++) {
            for (size_t i = first; i < end && i < j; i++) {
                fg_upper_row(square, j)[i] = fg_upper_row(square, i)[j];
            }
        }
    }
}

static void fetch_separator(const fg_frontal *factors, int lane, uint32_t clique, size_t plane) {
    const fg_fronts *fronts = &factors->plan->fronts;
    const fg_front front = fg_front_of(fronts, clique);
    const fg_upper separator = fg_separator_in(front, fg_front_on(factors, lane, clique, plane));
    if (fg_has_parent_at_hand(factors->plan, clique)) {
        gather(front, fg_front_on(factors, lane, fronts->tree.parent[clique], plane), separator);
    } else {
        unpack(front.separator, fg_parcel_of(factors, clique, plane), separator);
    }
}

static void send_parcels(const inversion *pass, int lane, uint32_t clique, size_t plane) {
    const fg_frontal_plan *plan = pass->factors->plan;
    const fg_clique_tree *tree = &plan->fronts.tree;
    for (uint32_t i = tree->first_child[clique]; i < tree->first_child[clique + 1]; i++) {
        const uint32_t child = tree->children[i];
        if (!fg_has_parent_at_hand(plan, child) && pass->wanted[child]) {
            gather(fg_front_of(&plan->fronts, child),
                   fg_front_on(pass->factors, lane, clique, plane),
                   fg_parcel_of(pass->factors, child, plane));
        }
    }
}

static void give_clique(const inversion *pass, int lane, uint32_t clique, fg_block cov) {
    fg_factorisation *cholesky = pass->factors->cholesky;
    const fg_sparse *system = cholesky->system;
    const fg_fronts *fronts = &pass->factors->plan->fronts;
    const fg_front front = fg_front_of(fronts, clique);
    const fg_sink *sink = pass->sink;
    double *mean = pass->factors->lanes[lane].vector;
    for (size_t i = 0; i < front.own; i++) {
        mean[i] = system->means[front.unknowns[i]];
    }
    fg_give_nodes(system, fronts, clique, mean, cov, sink);
    const uint32_t *first_term = &fronts->tree.first_term[clique];
    for (uint32_t i = first_term[0]; sink->term && i < first_term[1]; i++) {
        if (sink->wants_term(sink->user, fronts->tree.terms[i])) {
            fg_reader_read(&cholesky->reader, fronts->tree.terms[i]);
            if (pass->factors->planes == 1 || sink->only_term_moments) {
                fg_cholesky_give_term(cholesky, cov);
            } else {
                fg_give_term_twofold(pass->factors, cov, front.width * cov.stride);
            }
        }
    }
}

static void invert_clique(const inversion *pass, int lane, uint32_t clique) {
    const fg_frontal *factors = pass->factors;
    const fg_block cov = fg_front_on(factors, lane, clique, 0);
    for (size_t plane = 0; plane < factors->planes; plane++) {
        fetch_separator(factors, lane, clique, plane);
    }
    factors->kernels.invert(fg_shape_of(fg_front_of(&factors->plan->fronts, clique)),
                            open_panel(factors, lane, clique), cov.data);
    for (size_t plane = 0; plane < factors->planes; plane++) {
        send_parcels(pass, lane, clique, plane);
    }
    give_clique(pass, lane, clique, cov);
}

static bool invert_job(void *user, uint32_t job, int lane) {
    const inversion *pass = user;
    const fg_buckets *cliques = &pass->factors->plan->cliques;
    for (uint32_t i = cliques->first[job + 1]; i-- > cliques->first[job];) {
        if (pass->wanted[cliques->items[i]]) {
            invert_clique(pass, lane, cliques->items[i]);
        }
    }
    return true;
}

fg_status fg_frontal_invert(fg_factorisation *cholesky, fg_arena *scratch) {
    const fg_frontal *factors = cholesky->factors;
    const fg_sink *sink = cholesky->sink;
    fg_context *context = cholesky->system->context;
    const fg_frontal_plan *plan = factors->plan;
    inversion pass = {.factors = factors, .sink = sink};
    FG_TRY(fg_mark_wanted(&plan->fronts, sink, scratch, &pass.wanted));
    if (!sink->term) {
        uint32_t stopped_at;
        return fg_clique_tree_walk(context, &plan->jobs, FG_OUTWARD, plan->job_work, invert_job,
                                   &pass, &stopped_at);
    }
    /* Terms add to sums that they share, so they come on one thread and in a fixed order. */
    for (uint32_t job = plan->jobs.clique_count; job-- > 0;) {
        FG_TRY(fg_spend(context, 2 * plan->job_work[job]));
        invert_job(&pass, job, 0);
    }
    return FG_OK;
}
