#include "base/memory.h"
#include "infer/gaussian/plan.h"

/* The work, in fg_spend's units, of one pass over a job that is worth cutting off. */
static const double grain = 4e5;

/* And how much more it must be for each entry of its top's Schur complement, which takes memory. */
static const double parcel_worth = 4;

/* The work that folding must save for each zero that it adds to the panels. */
static const double zero_worth = 3;

enum { MOST_HOSTS_TRIED = 16 };

/* Of one pass over a front: to visit it, to move its entries, and to eliminate. */
static double front_work(size_t own, size_t separator) {
    const double width = (double)(own + separator);
    const double rest = (double)separator;
    return 150 + 0.4 * rest * rest + 3 * (double)own * width +
           (width * width * width - rest * rest * rest) / 100;
}

double fg_folding_gain(size_t child_own, size_t child_separator, size_t parent_own,
                       size_t parent_separator) {
    const size_t zeros = child_own * (parent_own + parent_separator - child_separator);
    return front_work(child_own, child_separator) + front_work(parent_own, parent_separator) -
           (front_work(child_own + parent_own, parent_separator) + zero_worth * (double)zeros);
}

static bool folding_pays(size_t child_own, size_t child_separator, size_t parent_own,
                         size_t parent_separator) {
    return fg_folding_gain(child_own, child_separator, parent_own, parent_separator) > 0;
}

static double clique_work(const fg_frontal_plan *plan, uint32_t clique) {
    const uint32_t *first_term = &plan->fronts.tree.first_term[clique];
    const fg_front front = fg_front_of(&plan->fronts, clique);
    const double per_term = 25 + 4 * (double)fg_min_size(plan->widest_term, front.width);
    return front_work(front.own, front.separator) + per_term * (first_term[1] - first_term[0]);
}

/* Gives each clique that tops a job its number, and the others FG_NO_CLIQUE. A clique tops one once
 * the work that has gathered beneath it outweighs a grain and a parcel. Roots share a job until it
 * is full. `gathered` starts as zeros. */
static uint32_t cut_jobs(const fg_frontal_plan *plan, float *gathered, uint32_t *job) {
    const fg_clique_tree *tree = &plan->fronts.tree;
    uint32_t count = 0;
    float under_roots = 0;
    for (uint32_t clique = 0; clique < tree->clique_count; clique++) {
        const bool is_root = tree->parent[clique] == FG_NO_CLIQUE;
        const double separator = (double)fg_front_of(&plan->fronts, clique).separator;
        const double work =
            gathered[clique] + clique_work(plan, clique) + (is_root ? under_roots : 0);
        const bool tops =
            work > grain + parcel_worth * separator * separator || clique + 1 == tree->clique_count;
        job[clique] = tops ? count++ : FG_NO_CLIQUE;
        if (is_root) {
            under_roots = tops ? 0 : (float)work;
        } else if (!tops) {
            gathered[tree->parent[clique]] += (float)work;
        }
    }
    return count;
}

/* Hands jobs and places on the stack down the tree. */
static fg_status fill_jobs(fg_frontal_plan *plan, uint32_t *job, uint32_t job_count,
                           fg_arena *arena) {
    const fg_clique_tree *tree = &plan->fronts.tree;
    size_t *front_at = FG_TAKE(arena, size_t, tree->clique_count);
    uint32_t *job_parent = FG_TAKE(arena, uint32_t, job_count);
    float *job_work = FG_ZEROS(arena, float, job_count);
    FG_TRY(arena->status);
    uint32_t next_roots_job = 0;
    for (uint32_t clique = tree->clique_count; clique-- > 0;) {
        const uint32_t parent = tree->parent[clique];
        front_at[clique] = 0;
        if (parent == FG_NO_CLIQUE) {
            next_roots_job = job[clique] =
                job[clique] == FG_NO_CLIQUE ? next_roots_job : job[clique];
            job_parent[job[clique]] = FG_NO_CLIQUE;
        } else if (job[clique] == FG_NO_CLIQUE) {
            const fg_front_shape above = fg_shape_of(fg_front_of(&plan->fronts, parent));
            job[clique] = job[parent];
            front_at[clique] = fg_add_sizes(front_at[parent], above.width * above.stride);
        } else {
            job_parent[job[clique]] = job[parent];
        }
        const fg_front front = fg_front_of(&plan->fronts, clique);
        const size_t rows = front.width + (fg_packs_panel(front) ? front.own : 0);
        const size_t with_panel = rows * fg_shape_of(front).stride;
        plan->stack_size =
            fg_max_size(plan->stack_size, fg_add_sizes(front_at[clique], with_panel));
        job_work[job[clique]] += (float)clique_work(plan, clique);
    }
    fg_buckets children;
    FG_TRY(fg_buckets_fill(arena, job_parent, job_count, job_count, &children));
    plan->jobs = (fg_clique_tree){.clique_count = job_count,
                                  .parent = job_parent,
                                  .first_child = children.first,
                                  .children = children.items};
    plan->job = job;
    plan->front_at = front_at;
    plan->job_work = job_work;
    return fg_buckets_fill(arena, job, tree->clique_count, job_count, &plan->cliques);
}

/* A parcel is in use only between a job and the clique above it. That clique and all above it have
 * yet to make their panels then on the way in, and are done with them on the way out, so they can
 * lend the room. A job lends from the end of its panels. `lent` is by job, and starts as zeros. */
static void find_host(const fg_frontal_plan *plan, uint32_t job, size_t *lent,
                      fg_job_sizes *sizes) {
    const uint32_t top = plan->cliques.items[plan->cliques.first[job + 1] - 1];
    uint32_t host = plan->jobs.parent[job];
    size_t in_use = host == FG_NO_CLIQUE ? 0 : plan->panel_at[plan->fronts.tree.parent[top]];
    sizes[job].host = FG_NO_CLIQUE;
    for (int tried = 0; tried < MOST_HOSTS_TRIED && host != FG_NO_CLIQUE; tried++) {
        if (in_use + sizes[job].parcel <= sizes[host].panels - lent[host]) {
            lent[host] += sizes[job].parcel;
            sizes[job].host = host;
            sizes[job].parcel_at = sizes[host].panels - lent[host];
            return;
        }
        host = plan->jobs.parent[host];
        in_use = 0;
    }
}

static fg_status place_panels(fg_frontal_plan *plan, fg_arena *scratch, fg_arena *arena) {
    size_t *panel_at = FG_TAKE(arena, size_t, plan->fronts.tree.clique_count);
    fg_job_sizes *sizes = FG_ZEROS(arena, fg_job_sizes, plan->jobs.clique_count);
    size_t *lent = FG_ZEROS(scratch, size_t, plan->jobs.clique_count);
    FG_TRY(arena->status);
    FG_TRY(scratch->status);
    for (uint32_t clique = 0; clique < plan->fronts.tree.clique_count; clique++) {
        const fg_front front = fg_front_of(&plan->fronts, clique);
        fg_job_sizes *job = &sizes[plan->job[clique]];
        panel_at[clique] = fg_packs_panel(front) ? job->panels : fg_padded(job->panels);
        job->panels = fg_add_sizes(panel_at[clique], fg_kept_panel_size(front));
        job->parcel = fg_parcel_size(front.separator); /* its top comes last */
    }
    plan->panel_at = panel_at;
    plan->numbers = (double)plan->stack_size;
    for (uint32_t job = plan->jobs.clique_count; job-- > 0;) {
        find_host(plan, job, lent, sizes);
        plan->numbers += (double)sizes[job].panels;
        plan->numbers += sizes[job].host == FG_NO_CLIQUE ? (double)sizes[job].parcel : 0;
        plan->work += plan->job_work[job];
    }
    plan->job_sizes = sizes;
    return FG_OK;
}

static fg_status make_plan(fg_context *context, const fg_network *network,
                           const fg_sparse_plan *whole, fg_arena *scratch, fg_arena *arena,
                           const fg_frontal_plan **made) {
    fg_frontal_plan *plan = FG_ZEROS(arena, fg_frontal_plan, 1);
    FG_TRY(arena->status);
    plan->widest_term = whole->widest_term;
    FG_TRY(fg_fronts_build(context, network, whole->first_unknown, whole->order, folding_pays,
                           arena, &plan->fronts));

    uint32_t *job = FG_TAKE(arena, uint32_t, plan->fronts.tree.clique_count);
    float *gathered = FG_ZEROS(scratch, float, plan->fronts.tree.clique_count);
    FG_TRY(arena->status);
    FG_TRY(scratch->status);
    FG_TRY(fill_jobs(plan, job, cut_jobs(plan, gathered, job), arena));
    FG_TRY(place_panels(plan, scratch, arena));
    *made = plan;
    return FG_OK;
}

fg_status fg_plan_frontal(fg_context *context, const fg_network *network,
                          const fg_sparse_plan *whole, fg_arena *arena,
                          const fg_frontal_plan **plan) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = make_plan(context, network, whole, &scratch, arena, plan);
    fg_arena_free(&scratch);
    return status;
}
