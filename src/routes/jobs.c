/* A graph's jobs: list, poll, fetch the result, stop and cancel. */
#include <string.h>

#include "routes/input.h"
#include "routes/route.h"
#include "service/service.h"

static fg_status list_jobs(call *self) {
    FG_TRY(input_read_none(self));
    fg_builder list = fg_build(&self->arena, 4);
    const job *known;
    TAILQ_FOREACH (known, &self->service->jobs.all, link) {
        if (jobs_visible(known, &self->request)) {
            fg_push(&list, jobs_describe(known, &self->arena));
        }
    }
    if (list.length == 0 && !registry_find_held(&self->service->registry, self->request.graph)) {
        return registry_refuse_missing(self->request.graph, &self->context.error);
    }
    fg_put(&self->fields, "jobs", fg_built_list(&list));
    return FG_OK;
}

static fg_status find_job(call *self, job **found) {
    FG_TRY(input_read_none(self));
    TAILQ_FOREACH (*found, &self->service->jobs.all, link) {
        if (strcmp((*found)->id, self->request.item) == 0 && jobs_visible(*found, &self->request)) {
            return FG_OK;
        }
    }
    return FG_FAIL(&self->context.error, FG_NOT_FOUND,
                   "\"%s\" has no job \"%s\"; a job is forgotten an hour after its end, and on a "
                   "restart",
                   self->request.graph, self->request.item);
}

/* Ending a job takes the rights that starting it took. */
static fg_status find_job_to_end(call *self, job **found) {
    FG_TRY(find_job(self, found));
    const bool writes = operation_writes((*found)->round->operation);
    return grant_check(&self->request.grant, self->request.graph, writes, &self->context.error);
}

static fg_status show_job(call *self, const job *found, int status) {
    self->reply.status = status;
    self->reply.document = jobs_describe(found, &self->arena);
    return FG_OK;
}

static fg_status get_job(call *self) {
    job *found;
    FG_TRY(find_job(self, &found));
    return show_job(self, found, 200);
}

static fg_status get_result(call *self) {
    job *found;
    FG_TRY(find_job(self, &found));
    if (!found->finished) {
        return show_job(self, found, 202);
    }
    found->collected = true;
    call_borrow_reply(self, found->round);
    return self->status;
}

static fg_status stop_job(call *self) {
    job *found;
    FG_TRY(find_job_to_end(self, &found));
    jobs_order(found, CALL_STOP);
    return show_job(self, found, 200);
}

static fg_status cancel_job(call *self) {
    job *found;
    FG_TRY(find_job_to_end(self, &found));
    if (found->finished) {
        jobs_forget(&self->service->jobs, found);
        self->reply.status = 204;
        return FG_OK;
    }
    jobs_order(found, CALL_CANCEL);
    return show_job(self, found, 200);
}

#define JOB_PATH GRAPH_PATH "/jobs/{job}"

const route list_jobs_route = {
    "GET", GRAPH_PATH "/jobs",
    .operation = {"list_jobs", OPERATION_SERVICE, .run = list_jobs, .essential = true}};

const route get_job_route = {
    "GET", JOB_PATH,
    .operation = {"get_job", OPERATION_SERVICE, .run = get_job, .essential = true}};

const route job_result_route = {
    "GET", JOB_PATH "/result",
    .operation = {"job_result", OPERATION_SERVICE, .run = get_result, .essential = true}};

const route stop_job_route = {
    "POST", JOB_PATH "/stop",
    .operation = {"stop_job", OPERATION_SERVICE, .run = stop_job, .essential = true}};

const route cancel_job_route = {
    "DELETE", JOB_PATH,
    .operation = {"cancel_job", OPERATION_SERVICE, .run = cancel_job, .essential = true}};
