#include "infer/bp/pairwise/stages.h"

#include <math.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "base/parallel.h"
#include "infer/bp/pairwise/waves.h"

enum {
    SHARED_WORK = 50000,  /* rough nanoseconds: the least that is worth several threads */
    TASK_WORK = 12500,    /* short, as a sweep waits twice for the last task */
    BATCH_WORK = 4000000, /* between calls to fg_spend */
    MOST_TASKS = BATCH_WORK / TASK_WORK,
    SEGMENT_WORK = 50000000, /* long, as the tables at a segment's ends are packed twice */
    WAVE_BYTES = 10 << 20,   /* that should stay in the cache, for each thread */
    FEWEST_SWEEPS = 3,       /* in a wave, to be worth packing the tables for */
    MOST_SWEEPS = 16,
    FIRST_SWEEPS = 8,        /* waves then grow, and overshoot convergence by a quarter at most */
    SEGMENT_SWEEPS = 4,      /* a segment's least stripes, for each sweep of its wave */
    PACKING_WORK = 4,        /* in sweeps */
    INDEX_NUMBERS = 4,       /* as many as would fit in the layout's indices for one link */
    SPARE_NUMBERS = 1 << 19, /* of packed tables, that are kept on top of what the bound allows */
    MANY_KEPT = 1 << 20,
};

typedef struct job job;
typedef fg_pairwise_result job_part(const job *self, size_t part, int lane);

struct job {
    const fg_sweep_stages *stages;
    fg_pairwise_range pattern;
    job_part *do_part;

    fg_pairwise_kernel *kernel; /* these three, or the waves */
    size_t items, items_per_part;
    fg_waves waves;

    size_t first;                       /* part of the batch under way */
    atomic_size_t untaken, untaken_end; /* of its tasks */
    fg_pairwise_result results[MOST_TASKS];
    fg_pairwise_result total;
};

static void add_result(fg_pairwise_result *total, fg_pairwise_result part) {
    total->residual = fmax(total->residual, part.residual);
    total->log_z += part.log_z;
    total->unsafe |= part.unsafe;
}

static size_t link_work(const fg_pairwise *net) {
    return net->message_numbers * (net->most_states + 8) / 16;
}

static fg_pairwise_kernel *node_kernel(const fg_sweep_stages *stages) {
    return FG_KERNELS_FOR(fg_nodes, stages->context->isa)->believe;
}

static fg_pairwise_range range_of(const job *self, size_t first, size_t end, int lane) {
    fg_pairwise_range range = self->pattern;
    range.first = first;
    range.end = end;
    range.room = self->stages->room + (size_t)lane * fg_pairwise_room(range.net);
    return range;
}

/* Lanes take their tasks from opposite ends, so that each meets the same ones in every sweep and
 * finds their numbers in its own cache. */
static void run_task(void *user, size_t turn, int lane) {
    job *self = user;
    (void)turn;
    const size_t index = lane % 2 ? --self->untaken_end : self->untaken++;
    self->results[index] = self->do_part(self, self->first + index, lane);
}

static fg_status run_parts(job *self, job_part *do_part, size_t parts, size_t work_each) {
    fg_context *context = self->stages->context;
    const size_t batch = fg_min_size(
        MOST_TASKS, fg_max_size(2 * (size_t)fg_lanes(context), BATCH_WORK / (work_each + 1)));
    self->do_part = do_part;
    for (self->first = 0; self->first < parts && !self->total.unsafe; self->first += batch) {
        const size_t tasks = fg_min_size(batch, parts - self->first);
        FG_TRY(fg_spend(context, (double)(tasks * work_each)));
        self->untaken = 0;
        self->untaken_end = tasks;
        fg_parallel(context, tasks, run_task, self);
        for (size_t task = 0; task < tasks; task++) {
            add_result(&self->total, self->results[task]);
        }
    }
    return self->total.unsafe ? FG_DECLINED : FG_OK;
}

/* Kept tables are packed in the first sweep. Others go into a slot whenever they arrive. */
static fg_pairwise_result send(const fg_sweep_stages *stages, fg_pairwise_range range, size_t slot,
                               bool arrives) {
    const fg_link_group *groups = range.net->groups;
    const bool is_kept = groups[range.end].first_packed <= stages->kept;
    range.packed = stages->packed + (is_kept ? groups[range.first].first_packed
                                             : stages->kept + slot * stages->slot);
    range.packs = is_kept ? range.sweep == 0 : arrives;
    return stages->send(&range);
}

static fg_pairwise_result run_items(const job *self, size_t part, int lane) {
    const size_t first = part * self->items_per_part;
    const fg_pairwise_range range =
        range_of(self, first, fg_min_size(first + self->items_per_part, self->items), lane);
    return self->kernel == self->stages->send ? send(self->stages, range, (size_t)lane, true)
                                              : self->kernel(&range);
}

static size_t items_per_part(size_t items, size_t work) {
    const size_t wanted = work < SHARED_WORK ? 1 : work / TASK_WORK;
    return (items + wanted - 1) / wanted;
}

static fg_status run_kernel(job *self, fg_pairwise_kernel *kernel, size_t items, size_t work) {
    self->kernel = kernel;
    self->items = items;
    self->items_per_part = items_per_part(items, work);
    const size_t parts = (items + self->items_per_part - 1) / self->items_per_part;
    return run_parts(self, run_items, parts, work / parts);
}

static fg_status run_nodes(job *self) {
    const fg_pairwise *net = self->pattern.net;
    return run_kernel(self, node_kernel(self->stages), net->run_count, net->message_numbers / 2);
}

fg_status fg_stages_believe(const fg_sweep_stages *stages) {
    return run_nodes(&(job){.stages = stages, .pattern = stages->pattern});
}

fg_status fg_stages_weigh(const fg_sweep_stages *stages, double *log_z) {
    const fg_pairwise *net = stages->pattern.net;
    job self = {.stages = stages, .pattern = {.net = net, .weighs = true}};
    FG_TRY(run_nodes(&self));
    FG_TRY(run_kernel(&self, FG_KERNELS_FOR(fg_links, stages->context->isa)->weigh,
                      net->group_count, PACKING_WORK * link_work(net)));
    *log_z = net->log_scale + self.total.log_z;
    return FG_OK;
}

typedef struct {
    const job *job;
    int lane;
    fg_pairwise_result result; /* the residual is of the sweeps that measure it */
} wave;

static fg_pairwise_result send_stripe(const wave *self, size_t stripe, size_t sweep, bool arrives) {
    const fg_sweep_stages *stages = self->job->stages;
    const fg_pairwise *net = stages->pattern.net;
    fg_pairwise_range range = range_of(self->job, net->stripes[stripe].first_group,
                                       net->stripes[stripe + 1].first_group, self->lane);
    range.measures =
        2 * (sweep + 1) == self->job->waves.half_sweeps || (range.measures && sweep == 0);
    range.sweep += sweep;
    return send(stages, range, (size_t)self->lane * stages->depth + stripe % stages->depth,
                arrives);
}

static void update_position(void *user, size_t half_sweep, size_t position, bool arrives) {
    wave *self = user;
    if (position % 2 == 0) {
        add_result(&self->result, send_stripe(self, position / 2, half_sweep / 2, arrives));
        return;
    }
    const fg_stripe_start *stripe = &self->job->pattern.net->stripes[position / 2];
    const fg_pairwise_range range =
        range_of(self->job, stripe[0].first_run, stripe[1].first_run, self->lane);
    add_result(&self->result, node_kernel(self->job->stages)(&range));
}

static fg_pairwise_result run_trapezoid(const job *self, size_t segment, int lane) {
    wave part = {.job = self, .lane = lane};
    fg_wave_trapezoid(&self->waves, segment, update_position, &part);
    return part.result;
}

static fg_pairwise_result run_triangle(const job *self, size_t segment, int lane) {
    wave part = {.job = self, .lane = lane};
    fg_wave_triangle(&self->waves, segment, update_position, &part);
    return part.result;
}

static fg_status run_wave(job *self, size_t depth) {
    const fg_pairwise *net = self->pattern.net;
    const size_t work = (depth + PACKING_WORK) * link_work(net);
    const size_t lanes = (size_t)fg_lanes(self->stages->context);
    const size_t segments = fg_min_size(lanes * (1 + work / lanes / SEGMENT_WORK),
                                        net->stripe_count / (SEGMENT_SWEEPS * depth));
    self->waves = (fg_waves){2 * net->stripe_count, 2 * depth, segments};
    FG_TRY(run_parts(self, run_trapezoid, segments, work / segments));
    return run_parts(self, run_triangle, segments - 1, work * depth / net->stripe_count);
}

fg_status fg_stages_sweep(fg_sweep_stages *stages, fg_sweeps *sweeps) {
    const fg_pairwise *net = stages->pattern.net;
    job self = {.stages = stages, .pattern = stages->pattern};
    self.pattern.damping = sweeps->damping;
    if (stages->depth > 1) {
        const size_t bearable = fg_max_size(FIRST_SWEEPS, stages->pattern.sweep / 4);
        sweeps->done = fg_min_size(fg_min_size(sweeps->most, bearable), stages->depth);
        FG_TRY(run_wave(&self, sweeps->done));
    } else {
        self.pattern.measures = true;
        FG_TRY(run_kernel(&self, stages->send, net->group_count, link_work(net)));
        FG_TRY(run_nodes(&self));
    }
    stages->pattern.sweep += sweeps->done;
    sweeps->residual = self.total.residual;
    return FG_OK;
}

/* As many sweeps as the cache holds stripes, if there are stripes enough for two segments. */
static size_t find_depth(const fg_pairwise *net, size_t *most_packed) {
    size_t most_numbers = 1;
    *most_packed = 0;
    for (const fg_stripe_start *at = net->stripes; at < net->stripes + net->stripe_count; at++) {
        const fg_link_group *first = &net->groups[at[0].first_group];
        const fg_link_group *end = &net->groups[at[1].first_group];
        const size_t packed = end->first_packed - first->first_packed;
        const size_t messages = end->first_message[0] - first->first_message[0] +
                                end->first_message[1] - first->first_message[1];
        const size_t beliefs =
            net->runs[at[1].first_run].first_belief - net->runs[at[0].first_run].first_belief;
        *most_packed = fg_max_size(*most_packed, packed);
        most_numbers = fg_max_size(most_numbers, packed + (net->in_planes ? net->most_states : 1) *
                                                              (messages + 2 * beliefs));
    }
    const size_t depth = fg_min_size(WAVE_BYTES / sizeof(double) / most_numbers,
                                     net->stripe_count / SEGMENT_SWEEPS / 2);
    return depth < FEWEST_SWEEPS ? 1 : fg_min_size(depth, MOST_SWEEPS);
}

/* A table that is not kept is packed again in every sweep, or wave. Just enough are dropped to make
 * up for the layout's indices, so that the run stays within twice the numbers that it must hold. */
static size_t numbers_to_keep(const fg_pairwise *net, size_t all) {
    const size_t dropped = fg_min_size(all, INDEX_NUMBERS * FG_GROUP * net->group_count);
    return fg_min_size(all, all - dropped + SPARE_NUMBERS);
}

fg_status fg_stages_open(fg_sweep_stages *stages, fg_arena *arena) {
    const fg_pairwise *net = stages->pattern.net;
    const size_t lanes = (size_t)fg_lanes(stages->context);
    const size_t all = net->groups[net->group_count].first_packed;
    stages->depth = find_depth(net, &stages->slot);
    stages->kept = numbers_to_keep(net, all);
    if (stages->depth == 1) {
        stages->slot = items_per_part(net->group_count, link_work(net)) * net->most_packed;
    }
    const size_t in_slots = lanes * stages->depth * stages->slot;
    if (stages->keeps_tables || stages->kept + 2 * in_slots >= all) {
        stages->kept = all;
        stages->slot = 0;
    }
    stages->packed = FG_TAKE(arena, double, stages->kept + (stages->slot ? in_slots : 0));
    stages->room = FG_TAKE(arena, double, lanes *fg_pairwise_room(net));
    /* The request that brought the tables has left a hole, which may be just too short for them. */
    if (stages->kept > MANY_KEPT) {
        fg_return_holes();
    }
    return arena->status;
}
