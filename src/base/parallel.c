/* The pool serves one fg_parallel at a time. A caller that finds it taken works alone, which is
 * right, as the cores are then busy anyway. */
#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Seconds for which a thread that has nothing to do stays awake. Jobs come in runs, with a little
 * serial work between them, and waking from a sleep takes longer than many of them last. */
static const double VIGIL = 1e-4;

typedef struct {
    fg_task *task;
    void *user;
    size_t count;
    atomic_size_t next;
    int lanes; /* handed out so far; under the pool's lock */
} job;

struct fg_pool {
    pthread_mutex_t lock; /* over all that follows but the threads */
    pthread_cond_t posted, left;
    bool taken, closing;
    job *open;  /* while it may have tasks to hand out */
    int inside; /* pool threads at work on the current job */
    int thread_count;
    pthread_t threads[];
};

static void drain(job *work, int lane) {
    size_t index;
    while ((index = atomic_fetch_add_explicit(&work->next, 1, memory_order_relaxed)) <
           work->count) {
        work->task(work->user, index, lane);
    }
}

/* As pthread_cond_wait, but before the time `bedtime` it only lets other threads have a turn. */
static void await(fg_pool *pool, pthread_cond_t *news, double bedtime) {
    if (fg_clock() >= bedtime) {
        pthread_cond_wait(news, &pool->lock);
        return;
    }
    pthread_mutex_unlock(&pool->lock);
    sched_yield();
    pthread_mutex_lock(&pool->lock);
}

static void *serve(void *argument) {
    fg_pool *pool = argument;
    double bedtime = 0;
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        job *work = pool->open;
        if (!work) {
            await(pool, &pool->posted, bedtime);
            continue;
        }
        const int lane = work->lanes++;
        pool->inside++;
        pthread_mutex_unlock(&pool->lock);
        drain(work, lane);
        bedtime = fg_clock() + VIGIL;
        pthread_mutex_lock(&pool->lock);
        pool->open = NULL;
        pool->inside--;
        pthread_cond_signal(&pool->left);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

fg_pool *fg_pool_new(int threads) {
    fg_pool *pool = malloc(sizeof *pool + (size_t)threads * sizeof(pthread_t));
    if (!pool) {
        return NULL;
    }
    *pool = (fg_pool){.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                      .posted = PTHREAD_COND_INITIALIZER,
                      .left = PTHREAD_COND_INITIALIZER};
    for (; pool->thread_count < threads; pool->thread_count++) {
        if (pthread_create(&pool->threads[pool->thread_count], NULL, serve, pool) != 0) {
            fg_pool_free(pool);
            return NULL;
        }
    }
    return pool;
}

void fg_pool_free(fg_pool *pool) {
    if (!pool) {
        return;
    }
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->posted);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->thread_count; i++) {
        pthread_join(pool->threads[i], NULL);
    }
    free(pool);
}

int fg_lanes(const fg_context *context) {
    return context->pool ? context->pool->thread_count + 1 : 1;
}

static bool post(fg_pool *pool, job *work) {
    pthread_mutex_lock(&pool->lock);
    const bool vacant = !pool->taken;
    if (vacant) {
        pool->taken = true;
        pool->open = work;
    }
    pthread_mutex_unlock(&pool->lock);
    if (vacant) {
        pthread_cond_broadcast(&pool->posted);
    }
    return vacant;
}

static void withdraw(fg_pool *pool) {
    const double bedtime = fg_clock() + VIGIL;
    pthread_mutex_lock(&pool->lock);
    pool->open = NULL;
    while (pool->inside > 0) {
        await(pool, &pool->left, bedtime);
    }
    pool->taken = false;
    pthread_mutex_unlock(&pool->lock);
}

void fg_parallel(const fg_context *context, size_t count, fg_task *task, void *user) {
    job work = {.task = task, .user = user, .count = count, .lanes = 1};
    const bool shared = count > 1 && context->pool && post(context->pool, &work);
    drain(&work, 0);
    if (shared) {
        withdraw(context->pool);
    }
}
