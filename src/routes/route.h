/* The routes. To add one, define a `route` in its resource's file, name it in ROUTES below, and
 * describe it in api/openapi.yaml. service/call.h says what a handler may do. */
#ifndef ROUTES_ROUTE_H
#define ROUTES_ROUTE_H

#include "service/call.h"

typedef struct {
    const char *method;
    const char *path; /* {graph} is the graph's name, and any other {...} the request's item */
    operation operation;
    bool open; /* needs no token */
} route;

#define GRAPH_PATH "/v1/graphs/{graph}"

/* The busiest come first. */
/* clang-format off */
#define ROUTES(X) \
    X(infer_route) \
    X(append_route) \
    X(clamp_route) \
    X(beliefs_route) \
    X(free_energy_route) \
    X(gradient_route) \
    X(map_route) \
    X(sample_route) \
    X(plan_route) \
    X(edit_route) \
    X(remove_factor_route) \
    X(step_route) \
    X(get_messages_route) \
    X(put_messages_route) \
    X(optimise_route) \
    X(train_route) \
    X(statistics_route) \
    X(get_parameters_route) \
    X(put_parameters_route) \
    X(information_route) \
    X(attach_inferencer_route) \
    X(detach_inferencer_route) \
    X(attach_optimizer_route) \
    X(detach_optimizer_route) \
    X(teach_route) \
    X(explain_route) \
    X(explain_update_route) \
    X(list_graphs_route) \
    X(put_graph_route) \
    X(get_graph_route) \
    X(delete_graph_route) \
    X(export_route) \
    X(shard_route) \
    X(move_route) \
    X(records_route) \
    X(history_route) \
    X(events_route) \
    X(list_jobs_route) \
    X(get_job_route) \
    X(job_result_route) \
    X(stop_job_route) \
    X(cancel_job_route) \
    X(factor_types_route) \
    X(health_route) \
    X(ready_route) \
    X(metrics_route) \
    X(openapi_route) \
    X(dashboard_route) \
    X(dashboard_file_route)
/* clang-format on */

#define DECLARE_ROUTE(name) extern const route name;
ROUTES(DECLARE_ROUTE)
#undef DECLARE_ROUTE

/* A path, split at its slashes and then decoded. "/" has one empty segment. */
typedef struct {
    const char *const *segments;
    size_t count;
} route_path;

/* The route for that method and path, or NULL. Fills in the request's graph and item. */
const route *route_find(const char *method, route_path path, request *asked);

/* The methods that the path has, as an Allow header lists them; NULL if it has none. */
const char *route_methods(route_path path, fg_arena *arena);

#endif
