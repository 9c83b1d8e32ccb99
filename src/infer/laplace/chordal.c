/* The chordal start for poses. Without the demand that they be rotations, the relations
 * R[of] = R[given] R[mean] are linear in the matrices, one row at a time; their least-squares
 * solution is then rounded to rotations. Given those, the relations are linear in the translations.
 * Neither step needs a start, so this finds the right basin where odometry has drifted too far. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/sets.h"
#include "infer/laplace/start.h"
#include "math/block.h"
#include "math/dense.h"

enum { MOST_AXES = 3, SQUARE = MOST_AXES * MOST_AXES, WORK_PER_LINK = 400, WORK_PER_POSE = 300 };
enum { OF = FG_POSE_OF, GIVEN = FG_POSE_GIVEN, ENDS = 2 };

/* A start whose misfit is under this for each row is as good as the noise allows. */
static const double plausible_misfit = 2;

/* The weight of a relation that may be an outlier, in the attempt that distrusts them. */
static const double distrust = 1e-4;

typedef struct {
    const double *poses[FG_POSE_PARTS];
    uint32_t ends[ENDS];     /* among the free poses, or FG_NOTHING */
    const double *transform; /* of its noise; NULL for the identity */
    bool may_be_outlier;
    double turn[SQUARE]; /* R[mean] */
} pose_link;

typedef struct {
    const fg_fit *fit;
    const fg_pose_space *space;
    fg_arena *arena;
    uint32_t *pose_of; /* by the fit's place: its number among the free poses, or FG_NOTHING */
    double **poses;
    uint32_t pose_count;
    pose_link *links;
    uint32_t link_count;
    double *rotations; /* by pose */
    double outlier_weight;
    size_t row; /* of the rotations, which is being solved for; `axes` for the translations */
} relaxation;

static void add_link(relaxation *r, pose_link link) {
    r->space->get_rotation(link.poses[FG_POSE_MEAN], link.turn);
    r->links[r->link_count++] = link;
}

/* Odometry is trusted, whatever its noise. */
static bool is_consecutive(const fg_slot_binding *bindings) {
    return bindings[OF].node - bindings[GIVEN].node + 1 <= 2 || bindings[GIVEN].node == FG_NOTHING;
}

static void add_group(relaxation *r, const fg_group *group) {
    const fg_pose_relation relation = fg_pose_relation_of(&group->plate->batch);
    for (size_t row = 0; relation.space == r->space && row < group->row_count; row++) {
        fg_slot_binding bindings[FG_POSE_PARTS];
        fg_bind_poses(group, &relation, row, bindings);
        pose_link link = {
            .transform = group->kind == FG_GROUP_POSES ? fg_term_of(group, row).transform : NULL,
            .may_be_outlier = group->robustness.kind != FG_NOT_ROBUST && !is_consecutive(bindings)};
        for (int part = 0; part < FG_POSE_PARTS; part++) {
            link.poses[part] = bindings[part].value;
        }
        for (int end = 0; end < ENDS; end++) {
            link.ends[end] = bindings[end].column == FG_NOTHING
                                 ? FG_NOTHING
                                 : r->pose_of[r->fit->estimate->places[bindings[end].node]];
        }
        if (link.ends[OF] != link.ends[GIVEN] && bindings[FG_POSE_MEAN].column == FG_NOTHING) {
            add_link(r, link);
        }
    }
}

/* Holds one pose where it is, in each part that nothing known is linked to. */
static fg_status anchor_parts(relaxation *r) {
    uint32_t *sets = fg_sets_new(r->arena, (size_t)r->pose_count + 1); /* 0 is all that is known */
    FG_TRY(r->arena->status);
    for (const pose_link *link = r->links; link < r->links + r->link_count; link++) {
        fg_sets_join(sets, link->ends[OF] + 1, link->ends[GIVEN] + 1);
    }
    for (uint32_t pose = 0; pose < r->pose_count; pose++) {
        if (sets[pose + 1] == pose + 1) {
            const double *here =
                fg_arena_copy(r->arena, r->poses[pose], r->space->size, sizeof(double));
            FG_TRY(r->arena->status);
            add_link(r, (pose_link){.poses = {r->poses[pose], r->space->identity, here},
                                    .ends = {pose, FG_NOTHING}});
        }
    }
    return FG_OK;
}

static fg_status list_links(relaxation *r) {
    const fg_fit *fit = r->fit;
    const uint32_t count = fit->selection.node_count;
    r->pose_of = FG_TAKE(r->arena, uint32_t, count);
    r->poses = FG_TAKE(r->arena, double *, count);
    FG_TRY(r->arena->status);
    for (uint32_t place = 0; place < count; place++) {
        const uint32_t node = fit->selection.nodes[place];
        r->poses[r->pose_count] = fg_value_at(fit->estimate, node);
        r->pose_of[place] =
            fg_chart_at(fit->estimate, node)->space == r->space ? r->pose_count++ : FG_NOTHING;
    }
    if (r->pose_count == 0) {
        return FG_OK;
    }
    FG_TRY(fg_spend(fit->estimate->context, WORK_PER_LINK * (double)fit->first_volume +
                                                WORK_PER_POSE * (double)r->pose_count));
    r->links = FG_TAKE(r->arena, pose_link, (size_t)fit->selection.term_count + r->pose_count);
    r->rotations = FG_TAKE(r->arena, double, (size_t)r->pose_count *SQUARE);
    FG_TRY(r->arena->status);
    for (size_t i = 0; i < fit->group_count; i++) {
        if (fg_is_pose_relation(fit->groups[i].plate->batch.factor)) {
            add_group(r, &fit->groups[i]);
        }
    }
    return anchor_parts(r);
}

static fg_status make_network(const relaxation *r, fg_network *network) {
    uint32_t *sizes = FG_TAKE(r->arena, uint32_t, r->pose_count);
    uint32_t *first_edge = FG_ZEROS(r->arena, uint32_t, (size_t)r->link_count + 1);
    uint32_t *edge_node = FG_TAKE(r->arena, uint32_t, (size_t)r->link_count * ENDS);
    FG_TRY(r->arena->status);
    for (uint32_t pose = 0; pose < r->pose_count; pose++) {
        sizes[pose] = (uint32_t)r->space->axes;
    }
    for (uint32_t i = 0, edge = 0; i < r->link_count; first_edge[++i] = edge) {
        for (int end = 0; end < ENDS; end++) {
            edge_node[edge] = r->links[i].ends[end];
            edge += r->links[i].ends[end] != FG_NOTHING;
        }
    }
    *network = (fg_network){.node_count = r->pose_count,
                            .term_count = r->link_count,
                            .sizes = sizes,
                            .first_edge = first_edge,
                            .edge_node = edge_node};
    return FG_OK;
}

/* The rotation of a link's end, which is in `room` if that end is known. */
static const double *rotation_at(const relaxation *r, const pose_link *link, int end,
                                 double *room) {
    if (link->ends[end] != FG_NOTHING) {
        return r->rotations + (size_t)link->ends[end] * SQUARE;
    }
    r->space->get_rotation(link->poses[end], room);
    return room;
}

/* One weight for all of a link's rotation, or all of its translation: the root of the mean
 * precision. */
static double weight_of(const relaxation *r, const pose_link *link) {
    const size_t n = r->space->dimension;
    const size_t first = r->row < r->space->axes ? r->space->axes : 0;
    const size_t end = r->row < r->space->axes ? n : r->space->axes;
    double sum = link->transform ? 0 : 1;
    for (size_t i = 0; link->transform && i < n; i++) {
        for (size_t j = first; j < end; j++) {
            sum += link->transform[i * n + j] * link->transform[i * n + j];
        }
    }
    return sqrt(sum / (double)(end - first)) * (link->may_be_outlier ? r->outlier_weight : 1);
}

/* An end's coefficients go in its block, or if it is known, into the offset. */
static void write_end(const relaxation *r, const pose_link *link, int end, double weight,
                      fg_block block, double *offset) {
    const size_t n = r->space->axes;
    const bool is_free = link->ends[end] != FG_NOTHING;
    const bool rotates = r->row < n;
    double room[SQUARE];
    const double *known =
        is_free || !rotates ? link->poses[end] : rotation_at(r, link, end, room) + r->row * n;
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            const double coefficient =
                weight * (end == GIVEN && rotates ? link->turn[j * n + i] : i == j);
            if (is_free) {
                fg_block_row(block, i)[j] = coefficient;
            } else {
                offset[i] -= coefficient * known[j];
            }
        }
    }
}

/* With x a row of the rotations: x[of] - R[mean]' x[given] = 0.
 * With x the translations:       x[of] - x[given] = R[given] x[mean]. */
static void read_link(void *user, uint32_t term, fg_equations *equations) {
    const relaxation *r = user;
    const pose_link *link = &r->links[term];
    const size_t n = r->space->axes;
    const double weight = weight_of(r, link);
    const size_t width = n * ((link->ends[OF] != FG_NOTHING) + (link->ends[GIVEN] != FG_NOTHING));
    double room[SQUARE];
    const double *frame = r->row < n ? NULL : rotation_at(r, link, GIVEN, room);
    for (size_t i = 0; i < n; i++) {
        equations->offset[i] =
            frame ? weight * fg_dot(n, frame + i * n, link->poses[FG_POSE_MEAN]) : 0;
    }
    write_end(r, link, OF, weight, (fg_block){equations->matrix, width}, equations->offset);
    write_end(r, link, GIVEN, -weight, (fg_block){equations->matrix + (width - n), width},
              equations->offset);
    equations->height = n;
}

/* The last row of a rotation follows from the others. */
static void round_rotation(const fg_pose_space *space, double *m, double *pose) {
    if (space->axes == 2) {
        m[2] = -m[1];
        m[3] = m[0];
    } else {
        for (double *row = m; row < m + 6; row += 3) {
            fg_scale(3, 1 / (sqrt(fg_dot(3, row, row)) + 1e-300), row);
        }
        m[6] = m[1] * m[5] - m[2] * m[4];
        m[7] = m[2] * m[3] - m[0] * m[5];
        m[8] = m[0] * m[4] - m[1] * m[3];
    }
    space->set_rotation(m, pose);
    space->get_rotation(pose, m);
}

static fg_status solve_relaxed(relaxation *r, fg_sparse *system) {
    const size_t n = r->space->axes;
    const fg_sink sink = {.rough = true};
    fg_solution solution;
    for (r->row = 0; r->row + 1 < n; r->row++) {
        FG_TRY(fg_sparse_solve(system, &sink, &solution));
        for (size_t pose = 0; pose < r->pose_count; pose++) {
            memcpy(r->rotations + pose * SQUARE + r->row * n, solution.means + pose * n,
                   n * sizeof(double));
        }
    }
    for (size_t pose = 0; pose < r->pose_count; pose++) {
        round_rotation(r->space, r->rotations + pose * SQUARE, r->poses[pose]);
    }
    r->row = n;
    FG_TRY(fg_sparse_solve(system, &sink, &solution));
    for (size_t pose = 0; pose < r->pose_count; pose++) {
        memcpy(r->poses[pose], solution.means + pose * n, n * sizeof(double));
    }
    return FG_OK;
}

static fg_status relax(relaxation r) {
    fg_context *context = r.fit->estimate->context;
    FG_TRY(list_links(&r));
    if (r.pose_count == 0) {
        return FG_OK;
    }
    fg_network network;
    const fg_sparse_plan *plan;
    fg_sparse *system;
    FG_TRY(make_network(&r, &network));
    FG_TRY(fg_sparse_analyse(context, &network, &plan));
    const fg_source_of_rows source = {.read = read_link, .user = &r, .tallest = r.space->axes};
    fg_status status = fg_sparse_new(context, &network, plan, source, r.arena, &system);
    status = status == FG_OK ? solve_relaxed(&r, system) : status;
    fg_release(plan);
    return status;
}

static fg_status attempt(fg_fit *fit, double outlier_weight, fg_arena *scratch) {
    const fg_estimate *estimate = fit->estimate;
    const fg_score before = fit->score;
    const double *saved =
        fg_arena_copy(scratch, estimate->numbers, estimate->number_count, sizeof(double));
    FG_TRY(scratch->status);
    relaxation r = {
        .fit = fit, .space = &fg_planar_poses, .arena = scratch, .outlier_weight = outlier_weight};
    FG_TRY(relax(r));
    r.space = &fg_spatial_poses;
    FG_TRY(relax(r));
    const fg_status status = fg_fit_evaluate(fit);
    if (status == FG_OK &&
        (fit->score.energy < before.energy || fit->score.violation < before.violation / 2)) {
        return FG_OK;
    }
    FG_TRY(status == FG_INVALID ? FG_OK : status);
    memcpy(estimate->numbers, saved, estimate->number_count * sizeof(double));
    return fg_fit_evaluate(fit);
}

fg_status fg_start_poses(fg_fit *fit) {
    double rows = 0;
    bool any_robust = false;
    for (const fg_group *group = fit->groups; group < fit->groups + fit->group_count; group++) {
        rows += (double)(group->row_count * group->height);
        any_robust |= group->kind == FG_GROUP_POSES && group->robustness.kind != FG_NOT_ROBUST;
    }
    const bool is_given = fg_chart_at(fit->estimate, fit->selection.nodes[0])->variable->start;
    if (is_given && !any_robust && fit->score.misfit <= plausible_misfit * rows) {
        return FG_OK;
    }
    fg_arena scratch;
    fg_arena_init(&scratch, fit->estimate->context);
    fg_status status = attempt(fit, 1, &scratch);
    fg_arena_free(&scratch);
    status = status == FG_OK && any_robust ? attempt(fit, distrust, &scratch) : status;
    fg_arena_free(&scratch);
    return status;
}
