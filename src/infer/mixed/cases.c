/* The cases of a relation: linear terms, as white rows over its real nodes. */
#include "base/memory.h"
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

static fg_status make_spare_room(fg_mixed *model, size_t height, size_t width) {
    if (height > model->tallest || width > model->widest) {
        model->tallest = fg_max_size(model->tallest, height);
        model->widest = fg_max_size(model->widest, width);
        model->spare = FG_TAKE(&model->arena, double, fg_spare_size(model->tallest, model->widest));
    }
    return model->arena.status;
}

static fg_status whiten_case(fg_mixed *model, const fg_switch_case *like, fg_switch_case *made) {
    const fg_plate *plate = plate_of_case(model, made);
    const size_t height = plate->form.height;
    if (like && like->term.plate == made->term.plate && plate->form.cov.stride == 0) {
        made->rows = like->rows;
        made->transform = like->transform;
        return FG_OK;
    }
    double *transform = FG_TAKE(&model->arena, double, height *height);
    FG_TRY(model->arena.status);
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

fg_status fg_read_case(fg_mixed *model, const fg_relation *relation, const fg_switch_case *like,
                       fg_switch_case *made) {
    const size_t height = plate_of_case(model, made)->form.height;
    const size_t width = relation->width;
    FG_TRY(fg_spend(model->lowered.context,
                    WORK_PER_CASE + (double)(height * height * (height + width))));
    FG_TRY(make_spare_room(model, height, width));
    FG_TRY(whiten_case(model, like, made));
    made->rows.matrix = FG_ZEROS(&model->arena, double, height *(width + 1));
    FG_TRY(model->arena.status);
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

const fg_switch_case *fg_case_at(const fg_mixed *model, const fg_relation *relation,
                                 const uint32_t *states) {
    size_t index = 0;
    for (uint32_t i = 0; i < relation->switches.count; i++) {
        const uint32_t node = relation->switches.nodes[i];
        index = index * model->component.network->sizes[node] + states[node];
    }
    return &relation->cases[index];
}
