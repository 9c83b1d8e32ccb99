#include "service/scheduler.h"

#include <assert.h>
#include <math.h>

#include "base/memory.h"

enum { MAX_WORKERS = 512 };

/* A share keeps its core until it is this many seconds ahead of another. */
static const double LEAD = 0.004;

/* How many seconds a task runs before it goes to the back of its share's line. */
static const double TURN = 0.05;

typedef struct worker {
    scheduler *scheduler;
    pthread_t thread;
    pthread_cond_t granted;
    scheduler_task *task; /* NULL while idle */
    bool has_core;
    SLIST_ENTRY(worker) link;
} worker;

struct scheduler {
    mailbox *box;
    pthread_mutex_t lock; /* guards all below, the shares, and the tasks' own fields */
    size_t cores;
    scheduler_load load;
    TAILQ_HEAD(, scheduler_task) waiting;
    SLIST_HEAD(, worker) idle; /* the most recently used first, for its warm caches */
    uint64_t tickets;
    double floor; /* the time of the share that last won a core: idleness earns no more credit */
    bool closing;
    size_t worker_count;
    worker workers[MAX_WORKERS];
};

static void *work(void *argument);

static bool hire(scheduler *self) {
    if (self->worker_count == MAX_WORKERS) {
        return false;
    }
    worker *hired = &self->workers[self->worker_count];
    *hired = (worker){.scheduler = self, .granted = PTHREAD_COND_INITIALIZER};
    if (pthread_create(&hired->thread, NULL, work, hired) != 0) {
        return false;
    }
    self->worker_count++;
    SLIST_INSERT_HEAD(&self->idle, hired, link);
    return true;
}

/* Whether a's claim to a core beats b's, when b's share is allowed to be `lead` ahead. */
static bool outranks(const scheduler_task *a, const scheduler_task *b, double lead) {
    return a->share == b->share ? a->ticket < b->ticket
                                : a->share->seconds + lead < b->share->seconds;
}

static scheduler_task *best_waiting(scheduler *self, bool started_only) {
    scheduler_task *best = NULL;
    scheduler_task *task;
    TAILQ_FOREACH (task, &self->waiting, link) {
        if ((task->worker || !started_only) && (!best || outranks(task, best, 0))) {
            best = task;
        }
    }
    return best;
}

/* The best claimant for which there is a thread, or NULL. */
static scheduler_task *next_task(scheduler *self) {
    scheduler_task *best = best_waiting(self, false);
    if (best && !best->worker && SLIST_EMPTY(&self->idle) && !hire(self)) {
        return best_waiting(self, true);
    }
    return best;
}

static void grant_cores(scheduler *self) {
    scheduler_task *task;
    while (self->load.running < self->cores && (task = next_task(self))) {
        TAILQ_REMOVE(&self->waiting, task, link);
        self->load.waiting--;
        self->load.running++;
        self->floor = fmax(self->floor, task->share->seconds);
        if (!task->worker) {
            task->worker = SLIST_FIRST(&self->idle);
            SLIST_REMOVE_HEAD(&self->idle, link);
            task->worker->task = task;
        }
        task->since = fg_clock();
        task->worker->has_core = true;
        pthread_cond_signal(&task->worker->granted);
    }
}

static void line_up(scheduler *self, scheduler_task *task) {
    task->share->seconds = fmax(task->share->seconds, self->floor - 2 * LEAD);
    TAILQ_INSERT_TAIL(&self->waiting, task, link);
    self->load.waiting++;
    grant_cores(self);
}

static void charge(scheduler *self, scheduler_task *task) {
    const double now = fg_clock();
    task->share->seconds += now - task->since;
    task->turn += now - task->since;
    task->since = now;
    if (task->turn >= TURN) {
        task->turn = 0;
        task->ticket = ++self->tickets;
    }
}

static void give_up_core(scheduler *self, worker *holder) {
    holder->has_core = false;
    self->load.running--;
}

/* False once the scheduler is closing. */
static bool await_core(scheduler *self, worker *waiter) {
    while (!waiter->has_core && !self->closing) {
        pthread_cond_wait(&waiter->granted, &self->lock);
    }
    return waiter->has_core;
}

static void *work(void *argument) {
    worker *me = argument;
    scheduler *self = me->scheduler;
    pthread_mutex_lock(&self->lock);
    while (await_core(self, me)) {
        scheduler_task *task = me->task;
        pthread_mutex_unlock(&self->lock);
        task->run(task);
        pthread_mutex_lock(&self->lock);

        charge(self, task);
        give_up_core(self, me);
        me->task = NULL;
        SLIST_INSERT_HEAD(&self->idle, me, link);
        grant_cores(self);

        pthread_mutex_unlock(&self->lock); /* or the loop would wake to wait for it */
        mailbox_post(self->box, &task->finished);
        pthread_mutex_lock(&self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

scheduler *scheduler_new(int cores, mailbox *box) {
    fg_error ignored;
    scheduler *self = fg_allocate(NULL, sizeof *self, &ignored);
    if (!self) {
        return NULL;
    }
    *self = (scheduler){.box = box, .cores = (size_t)cores, .lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&self->waiting);
    if (!hire(self)) { /* with one thread, every task is sure to run in the end */
        fg_deallocate(NULL, self, sizeof *self);
        return NULL;
    }
    return self;
}

void scheduler_free(scheduler *self) {
    if (!self) {
        return;
    }
    pthread_mutex_lock(&self->lock);
    assert(self->load.running == 0 && self->load.waiting == 0);
    self->closing = true;
    pthread_mutex_unlock(&self->lock);
    for (size_t i = 0; i < self->worker_count; i++) {
        pthread_cond_signal(&self->workers[i].granted);
        pthread_join(self->workers[i].thread, NULL);
        pthread_cond_destroy(&self->workers[i].granted);
    }
    pthread_mutex_destroy(&self->lock);
    fg_deallocate(NULL, self, sizeof *self);
}

void scheduler_submit(scheduler *self, scheduler_task *task) {
    pthread_mutex_lock(&self->lock);
    task->worker = NULL;
    task->turn = 0;
    task->ticket = ++self->tickets;
    line_up(self, task);
    pthread_mutex_unlock(&self->lock);
}

void scheduler_yield(scheduler *self, scheduler_task *task) {
    pthread_mutex_lock(&self->lock);
    charge(self, task);
    const scheduler_task *rival = best_waiting(self, false);
    if (!rival) {
        self->floor = fmax(self->floor, task->share->seconds);
    } else if (outranks(rival, task, LEAD)) {
        give_up_core(self, task->worker);
        line_up(self, task);
        await_core(self, task->worker);
    }
    pthread_mutex_unlock(&self->lock);
}

void scheduler_step_aside(scheduler *self, scheduler_task *task) {
    pthread_mutex_lock(&self->lock);
    charge(self, task);
    give_up_core(self, task->worker);
    grant_cores(self);
    pthread_mutex_unlock(&self->lock);
}

void scheduler_rejoin(scheduler *self, scheduler_task *task) {
    pthread_mutex_lock(&self->lock);
    line_up(self, task);
    await_core(self, task->worker);
    pthread_mutex_unlock(&self->lock);
}

void scheduler_expedite(scheduler *self, scheduler_task *task) {
    pthread_mutex_lock(&self->lock);
    task->ticket = 0;
    pthread_mutex_unlock(&self->lock);
}

scheduler_load scheduler_measure(scheduler *self) {
    pthread_mutex_lock(&self->lock);
    const scheduler_load load = self->load;
    pthread_mutex_unlock(&self->lock);
    return load;
}
