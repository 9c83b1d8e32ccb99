/* Times the engine with no HTTP around it, for a driver at the other end of two pipes.
 *
 * A request is the lengths of its JSON and of its whole body, as 64-bit integers, and then that
 * body, as the server would take it. The first is a graph. Each other is the data of a what-if, or
 * an edit with an `append`. The reply to one of those is doubles: the seconds that it took, log Z,
 * and the means and covariances of the graph's first variable; after an append, of its last element
 * alone. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "factord/live.h"
#include "wire/json.h"

/* FG_NOT_FOUND when there are no more. */
static fg_status read_request(fg_context *context, fg_arena *arena, fg_value *document) {
    uint64_t lengths[2];
    if (fread(lengths, sizeof lengths, 1, stdin) != 1) {
        return FG_FAIL(&context->error, FG_NOT_FOUND, "the input has ended");
    }
    char *body = fg_arena_take(arena, lengths[1], 1);
    FG_TRY(arena->status);
    if (lengths[0] > lengths[1] || fread(body, 1, lengths[1], stdin) != lengths[1]) {
        return FG_FAIL(&context->error, FG_MALFORMED, "a request is cut short");
    }
    return wire_parse_binary(context, body, lengths[1], lengths[0], arena, document);
}

static bool write_numbers(const double *numbers, size_t count) {
    return fwrite(numbers, sizeof *numbers, count, stdout) == count && fflush(stdout) == 0;
}

static fg_status reply(fg_context *context, double start, const fg_answer *answer, size_t count) {
    const double head[] = {fg_clock() - start, answer->log_z};
    const fg_variable *variable = answer->beliefs->variable;
    if (!write_numbers(head, 2) || !write_numbers(answer->beliefs->mean, count * variable->size) ||
        !write_numbers(answer->beliefs->cov, count * variable->dimension * variable->dimension)) {
        return FG_FAIL(&context->error, FG_STORAGE, "the reply could not be written");
    }
    return FG_OK;
}

static fg_query query_for(const fg_reference *reference) {
    fg_query query = fg_query_default();
    query.beliefs = reference;
    query.belief_count = 1;
    return query;
}

static fg_status time_what_if(fg_context *context, const fg_graph *graph, const fg_value *data,
                              fg_arena *arena) {
    const fg_reference whole = fg_reference_whole(fg_variable_at(graph, 0));
    const fg_query query = query_for(&whole);
    fg_answer answer;
    double log_evidence;
    const double start = fg_clock();
    FG_TRY(fg_what_if(context, graph, data, &query, arena, &answer, &log_evidence));
    return reply(context, start, &answer, whole.count);
}

/* The time includes the edit, and letting go of the revision before it. */
static fg_status time_append(fg_context *context, const fg_graph **graph, const fg_value *edit,
                             fg_arena *arena) {
    const double start = fg_clock();
    const fg_graph *before = *graph;
    FG_TRY(fg_graph_edit(context, before, edit, 0, graph));
    const fg_reference last = {
        .single = true, .count = 1, .start = (int32_t)fg_variable_at(*graph, 0)->count - 1};
    const fg_query query = query_for(&last);
    fg_answer answer;
    double log_evidence;
    const fg_status status =
        fg_infer_appended(context, before, *graph, &query, arena, &answer, &log_evidence);
    fg_graph_release(before);
    return status == FG_OK ? reply(context, start, &answer, 1) : status;
}

static fg_status serve(fg_context *context, const fg_graph **graph, fg_arena *arena) {
    fg_value request;
    FG_TRY(read_request(context, arena, &request));
    return fg_field(&request, "append") ? time_append(context, graph, &request, arena)
                                        : time_what_if(context, *graph, &request, arena);
}

int main(void) {
    /* As the server does, reuse freed blocks rather than fault new pages in for every answer. */
    enum { LARGEST_REUSED_BLOCK = 32 << 20 };
    /* NOLINTBEGIN(concurrency-mt-unsafe): there is no other thread yet */
    mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED_BLOCK);
    mallopt(M_TRIM_THRESHOLD, 2 * LARGEST_REUSED_BLOCK);
    /* NOLINTEND(concurrency-mt-unsafe) */

    fg_context context;
    fg_context_init(&context);
    context.pool = fg_pool_new((int)sysconf(_SC_NPROCESSORS_ONLN) - 1);
    fg_arena arena;
    fg_arena_init(&arena, &context);
    const fg_graph *graph = NULL;
    fg_value model;
    fg_status status = read_request(&context, &arena, &model);
    if (status == FG_OK) {
        status = fg_graph_edit(&context, NULL, &model, 0, &graph);
    }
    while (status == FG_OK) {
        status = serve(&context, &graph, &arena);
        fg_arena_free(&arena);
    }
    fg_arena_free(&arena);
    fg_graph_release(graph);
    fg_pool_free(context.pool);
    if (!feof(stdin) || status != FG_NOT_FOUND) {
        (void)fprintf(stderr, "engine: %s\n", context.error.detail);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
