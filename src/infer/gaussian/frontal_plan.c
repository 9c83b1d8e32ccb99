#include "base/memory.h"
#include "infer/gaussian/plan.h"

/* The work, in fg_spend's units, of one pass over a job that is worth cutting off. */
static const double grain = 4e5;

/* And how much more it must be for each entry of its top's Schur complement, which takes memory. */
static const double parcel_worth = 8;

/* Of one pass over a front: to visit it, to move its entries, and to eliminate. */
static double front_work(size_t own, size_t separator) {
    const double width = (double)(own + separator);
    const double rest = (double)separator;
    return 150 + 0.4 * rest * rest + 3 * (double)own * width +
           (width * width * width - rest * rest * rest) / 100;
}

static bool folding_pays(size_t child_own, size_t child_separator, size_t parent_own,
                         size_t parent_separator) {
    return front_work(child_own + parent_own, parent_separator) <
           front_work(child_own, child_separator) + front_work(parent_own, parent_separator);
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
        const fg_front_shape shape = fg_shape_of(fg_front_of(&plan->fronts, clique));
        plan->stack_size = fg_max_size(plan->stack_size,
                                       fg_add_sizes(front_at[clique], shape.width * shape.stride));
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

static fg_status place_panels(fg_frontal_plan *plan, fg_arena *arena) {
    size_t *panel_at = FG_TAKE(arena, size_t, plan->fronts.tree.clique_count);
    fg_job_sizes *sizes = FG_ZEROS(arena, fg_job_sizes, plan->jobs.clique_count);
    FG_TRY(arena->status);
    for (uint32_t clique = 0; clique < plan->fronts.tree.clique_count; clique++) {
        const fg_front front = fg_front_of(&plan->fronts, clique);
        fg_job_sizes *job = &sizes[plan->job[clique]];
        panel_at[clique] = job->panels;
        job->panels = fg_add_sizes(job->panels, front.own * fg_shape_of(front).stride);
        job->parcel = fg_parcel_size(front.separator); /* its top comes last */
    }
    plan->numbers = (double)plan->stack_size;
    for (uint32_t job = 0; job < plan->jobs.clique_count; job++) {
        plan->numbers += (double)sizes[job].panels + (double)sizes[job].parcel;
        plan->work += plan->job_work[job];
    }
    plan->panel_at = panel_at;
    plan->job_sizes = sizes;
    return FG_OK;
}

static fg_status make_plan(fg_context *context, const fg_network *network, fg_arena *scratch,
                           fg_sparse_plan *whole) {
    fg_arena *arena = &whole->arena;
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
    whole->frontal = plan;
    return place_panels(plan, arena);
}

fg_status fg_plan_frontal(fg_context *context, const fg_network *network, fg_sparse_plan *plan) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = make_plan(context, network, &scratch, plan);
    fg_arena_free(&scratch);
    return status;
}
