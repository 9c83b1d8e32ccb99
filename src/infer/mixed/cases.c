/* The cases of a relation: linear terms, as white rows over its real nodes. */
#include "infer/mixed/relations.h"
#include "math/dense.h"

enum { WORK_PER_CASE = 100 };

void fg_isolate_case(const fg_mixed *model, const fg_relation *relation,
                     const fg_switch_case *which, fg_lone_case *lone) {
    lone->first_edge[0] = 0;
    lone->first_edge[1] = relation->reals.count;
    lone->network = *model->component.network;
    lone->network.term_count = 1;
    lone->network.terms = fg_listed_pairs(&which->term);
    lone->network.first_edge = lone->first_edge;
    lone->network.edge_node = relation->reals.nodes;
    lone->network.edge_port = relation->ports;
    lone->component =
        (fg_component){(fg_problem *)&model->lowered, FG_FORM_LINEAR, NULL, &lone->network};
}

static const fg_plate *plate_of_case(const fg_mixed *model, const fg_switch_case *which) {
    return &model->lowered.plates[which->term.plate];
}

fg_status fg_whiten_case(const fg_mixed *model, fg_arena *arena, fg_switch_case *made) {
    const fg_plate *plate = plate_of_case(model, made);
    const size_t height = plate->form.height;
    const fg_switch_case *alike = &model->alike[made->term.plate];
    if (alike->transform) {
        made->rows = alike->rows;
        made->transform = alike->transform;
        return FG_OK;
    }
    FG_TRY(fg_spend(model->lowered.context, WORK_PER_CASE + (double)(height * height * height)));
    double *transform = FG_TAKE(arena, double, height *height);
    FG_TRY(arena->status);
    fg_whitening whitening;
    if (!fg_whiten(height, fg_row(plate->form.cov, made->term.row), transform, model->spare,
                   &whitening)) {
        return FG_FAIL(&model->lowered.context->error, FG_INVALID,
                       "the covariance of factor \"%.80s\" is not positive semidefinite",
                       plate->batch.factor->name);
    }
    made->rows = (fg_white_rows){
        .height = height, .hard = height - whitening.rank, .log_det = whitening.log_det};
    made->transform = transform;
    return FG_OK;
}

fg_status fg_read_case(const fg_mixed *model, const fg_relation *relation, fg_arena *arena,
                       fg_switch_case *made) {
    const size_t height = plate_of_case(model, made)->form.height;
    const size_t width = relation->width;
    FG_TRY(fg_spend(model->lowered.context, WORK_PER_CASE + (double)(height * height * width)));
    FG_TRY(fg_whiten_case(model, arena, made));
    made->rows.matrix = FG_ZEROS(arena, double, height *(width + 1));
    FG_TRY(arena->status);
    made->rows.offset = made->rows.matrix + height * width;

    fg_lone_case lone;
    fg_isolate_case(model, relation, made, &lone);
    double *offset = model->spare;
    fg_term_rows(&lone.component, 0, offset + height, offset);
    fg_multiply(height, width, height, 1, made->transform, FG_AS_IS, offset + height, FG_AS_IS,
                made->rows.matrix);
    fg_multiply(height, 1, height, 1, made->transform, FG_AS_IS, offset, FG_AS_IS,
                made->rows.offset);
    return FG_OK;
}
