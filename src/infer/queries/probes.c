#include "infer/queries/probes.h"

#include <string.h>

#include "graph/private.h"
#include "infer/problem.h"
#include "math/dense.h"

fg_value fg_column_blocks(fg_arena *arena, fg_rows matrix, size_t height, const size_t *widths,
                          size_t count) {
    fg_builder blocks = fg_build(arena, count);
    for (size_t i = 0, first = 0; widths && i < count; first += widths[i++]) {
        double *block = FG_TAKE(arena, double, height *widths[i]);
        for (size_t at = 0; block && at < height * widths[i]; at++) {
            const size_t row = at / widths[i], column = first + at % widths[i];
            block[at] = matrix.data ? fg_row(matrix, row)[column] : row == column;
        }
        fg_push(&blocks, fg_stack(arena, block, height, 1, &widths[i]));
    }
    return fg_built_list(&blocks);
}

void fg_declare_probe(const fg_linear_probe *probe, fg_builder *variables, fg_builder *factors) {
    const fg_value name = fg_text(probe->name);
    fg_builder variable = fg_build(variables->arena, 3);
    fg_put(&variable, "name", name);
    fg_put(&variable, "type", fg_text("real"));
    fg_put(&variable, "shape", fg_number((double)probe->height));
    fg_push(variables, fg_built_record(&variable));

    fg_builder factor = fg_build(factors->arena, 7);
    fg_put(&factor, "name", name);
    fg_put(&factor, "type", fg_text("gaussian"));
    fg_put(&factor, "of", name);
    fg_put(&factor, "given", probe->elements);
    fg_put(&factor, "A", probe->blocks);
    fg_put(&factor, "mean", probe->mean);
    fg_put(&factor, "cov", fg_number(probe->variance));
    fg_push(factors, fg_built_record(&factor));
}

fg_status fg_add_probe(fg_context *context, const fg_graph *graph, const fg_linear_probe *probe,
                       fg_arena *arena, const fg_graph **probed) {
    fg_builder variables = fg_build(arena, 1), factors = fg_build(arena, 1);
    fg_declare_probe(probe, &variables, &factors);
    fg_builder edit = fg_build(arena, 2);
    fg_put(&edit, "variables", fg_built_list(&variables));
    fg_put(&edit, "factors", fg_built_list(&factors));
    return fg_edit_built(context, graph, &edit, probed);
}

typedef struct {
    const char *name;
    double *counts;
} counter;

static fg_status read_counts(void *user, const fg_problem *problem, const fg_answer *answer) {
    (void)answer;
    const counter *sought = user;
    for (const fg_plate *plate = problem->plates; plate < problem->plates + problem->plate_count;
         plate++) {
        if (strcmp(plate->batch.factor->name, sought->name) == 0 && plate->form.counts.data) {
            memcpy(sought->counts, plate->form.counts.data, plate->form.size * sizeof(double));
        }
    }
    return FG_OK;
}

fg_status fg_count_joint(fg_context *context, const fg_graph *graph, fg_value elements,
                         const size_t *shape, fg_arena *arena, double *joint, fg_answer *answer) {
    counter sought = {fg_private_name(graph, "joint", &(size_t){0}, arena), joint};
    fg_fill(fg_shape_size((int)elements.length, shape), 1, joint);
    fg_builder ones = fg_build(arena, 4);
    fg_put(&ones, "name", fg_text(sought.name));
    fg_put(&ones, "type", fg_text("potential"));
    fg_put(&ones, "over", elements);
    fg_put(&ones, "values", fg_tensor(joint, (int)elements.length, shape));
    const fg_graph *probed;
    FG_TRY(fg_edit_field(context, graph, "factors", fg_built_record(&ones), arena, &probed));
    fg_query query = fg_query_default();
    query.method = FG_METHOD_EXACT;
    query.counted = sought.name;
    const fg_status status = fg_infer_visiting(context, probed, &query,
                                               &(fg_visitor){read_counts, &sought}, arena, answer);
    fg_graph_release(probed);
    return status;
}
