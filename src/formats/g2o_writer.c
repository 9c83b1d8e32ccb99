/* Writes a pose graph for g2o: a vertex for each pose, an edge for each `between`, and FIX for each
 * pose that is clamped. A vertex has its data or its start, not its belief. The graph must hold
 * nothing else, and its factors only constants. */
#include <math.h>

#include "base/memory.h"
#include "factors/noise.h"
#include "formats/catalogue.h"
#include "formats/g2o.h"
#include "formats/printer.h"
#include "graph/revision.h"
#include "math/dense.h"

typedef struct {
    fg_printer out;
    const fg_graph *graph;
    const fg_g2o_space *space;
    size_t *first; /* by variable: the place of its first element among all poses */
    size_t count;
    double *ids;    /* by place, or NULL where the place is the id */
    double *values; /* by place: the data, or NaN */
    bool placed;    /* some pose has a start, or data that reading the file would not assume */
} writer;

static fg_status refuse(writer *to, const char *name, const char *fault) {
    return FG_FAIL(&to->out.context->error, FG_INVALID,
                   "g2o holds only poses of one kind, their whole data and constant `between` "
                   "factors, and \"%s\" %s; export as json",
                   name, fault);
}

static bool is_pose(const writer *to, const fg_variable *variable) {
    return to->space && variable->domain == to->space->domain;
}

static fg_status place_poses(writer *to) {
    to->first = FG_TAKE(to->out.arena, size_t, fg_variable_slots(to->graph));
    FG_TRY(to->out.arena->status);
    for (size_t id = 0; id < fg_variable_slots(to->graph); id++) {
        const fg_variable *variable = fg_variable_at(to->graph, id);
        for (size_t i = 0; i < FG_LENGTH(fg_g2o_spaces) && !to->space; i++) {
            to->space = variable->domain == fg_g2o_spaces[i].domain ? &fg_g2o_spaces[i] : NULL;
        }
        if (!is_pose(to, variable) && strcmp(variable->name, FG_G2O_IDS) != 0) {
            return refuse(to, variable->name, "is not such a pose");
        }
        to->first[id] = to->count;
        to->count += is_pose(to, variable) ? variable->count : 0;
    }
    return to->count > 0 ? FG_OK
                         : FG_FAIL(&to->out.context->error, FG_INVALID, "the graph has no poses");
}

static fg_status read_ids(writer *to) {
    const fg_variable *ids = fg_variable_named(to->graph, FG_G2O_IDS);
    if (!ids || is_pose(to, ids)) {
        return FG_OK;
    }
    bool rising = ids->count == to->count && ids->size == 1;
    to->ids = FG_TAKE(to->out.arena, double, to->count);
    FG_TRY(to->out.arena->status);
    fg_read_data(to->graph, ids->id, 0, rising ? to->count : 0, to->ids);
    for (size_t i = 0; rising && i < to->count; i++) {
        const double id = to->ids[i];
        rising = id == floor(id) && id > (i > 0 ? to->ids[i - 1] : -1) && id < 0x1p53;
    }
    return rising ? FG_OK : refuse(to, ids->name, "is not a rising whole number for each pose");
}

static fg_status read_values(writer *to) {
    const size_t size = to->space->size;
    FG_TRY(fg_spend(to->out.context, 20 * (double)to->count));
    to->values = FG_TAKE(to->out.arena, double, to->count *size);
    FG_TRY(to->out.arena->status);
    size_t fixed = 0;
    for (size_t id = 0; id < fg_variable_slots(to->graph); id++) {
        const fg_variable *variable = fg_variable_at(to->graph, id);
        double *pose = to->values + to->first[id] * size;
        for (size_t i = 0; is_pose(to, variable) && i < variable->count; i++, pose += size) {
            fg_read_data(to->graph, id, i, 1, pose);
            const size_t gaps = fg_count_nan(size, pose);
            if (gaps % size != 0) {
                return refuse(to, fg_name_element(variable, i).text, "is partly clamped");
            }
            const bool assumed =
                gaps > 0 || (++fixed == 1 && fg_numbers_equal(size, pose, to->space->identity));
            to->placed = to->placed || variable->start || !assumed;
        }
    }
    return FG_OK;
}

static void print_id(writer *to, size_t place) {
    fg_print(&to->out, " ");
    fg_print_count(&to->out, to->ids ? (size_t)to->ids[place] : place);
}

static void print_values(writer *to, const double *numbers, size_t count) {
    fg_print(&to->out, " ");
    fg_print_numbers(&to->out, numbers, count, " ");
}

static void print_vertices(writer *to, const fg_variable *variable) {
    const size_t size = to->space->size;
    for (size_t i = 0; i < variable->count && to->out.status == FG_OK; i++) {
        const size_t place = to->first[variable->id] + i;
        const double *data = to->values + place * size;
        const double *start = variable->start ? variable->start + i * size : NULL;
        const bool has_start = start && fg_count_nan(size, start) == 0;
        fg_print(&to->out, to->space->vertex_tag);
        print_id(to, place);
        print_values(to, !isnan(data[0]) ? data : has_start ? start : to->space->identity, size);
        fg_print(&to->out, "\n");
    }
}

static size_t place_of(const writer *to, const fg_input *end, size_t row) {
    const fg_reference *reference = &end->argument->reference;
    return to->first[reference->variable] + fg_element(reference, row);
}

/* False if the noise is a covariance with no inverse. */
static bool print_information(writer *to, const fg_noise *noise, const double *matrix) {
    const size_t n = noise->height;
    double inverse[FG_G2O_MOST_DIMENSION * FG_G2O_MOST_DIMENSION];
    double lower[FG_LENGTH(inverse)];
    if (!noise->is_precision && isnan(fg_invert(n, matrix, lower, inverse))) {
        return false;
    }
    for (size_t i = 0; i < n; i++) {
        print_values(to, (noise->is_precision ? matrix : inverse) + i * n + i, n - i);
    }
    return true;
}

static bool is_plain(const fg_factor *factor) {
    static const char *const plain[] = {"of", "given", "mean", "cov", "precision", NULL};
    for (int i = 0; i < factor->argument_count; i++) {
        if (fg_word_index(plain, factor->type->channels[factor->arguments[i].channel].name) < 0) {
            return false;
        }
    }
    return true;
}

static fg_status print_edges(writer *to, const fg_factor *factor) {
    const fg_batch batch = fg_unbound(factor);
    const fg_input of = fg_input_named(&batch, "of");
    const fg_input given = fg_input_named(&batch, "given");
    const fg_input mean = fg_input_named(&batch, "mean");
    const fg_input precision = fg_input_named(&batch, "precision");
    const fg_noise noise = {precision.argument ? precision : fg_input_named(&batch, "cov"),
                            precision.argument != NULL, to->space->dimension};
    if (!mean.known || !noise.input.known || !is_plain(factor)) {
        return refuse(to, factor->name, "is not constant and Gaussian");
    }
    fg_rows matrices;
    FG_TRY(fg_broadcast(to->out.context, fg_noise_layout(&noise), noise.input.values, 1,
                        factor->count, to->out.arena, &matrices));
    for (size_t row = 0; row < factor->count && to->out.status == FG_OK; row++) {
        fg_print(&to->out, to->space->edge_tag);
        print_id(to, place_of(to, &given, row));
        print_id(to, place_of(to, &of, row));
        print_values(to,
                     mean.size == to->space->size ? fg_row(mean.values, row) : to->space->identity,
                     to->space->size);
        if (!print_information(to, &noise, fg_row(matrices, row))) {
            return refuse(to, factor->name, "has a singular covariance");
        }
        fg_print(&to->out, "\n");
    }
    return to->out.status;
}

fg_status fg_write_g2o(fg_context *context, const fg_graph *graph, fg_arena *arena, fg_file *file) {
    writer to = {.out = fg_printer_in(context, arena), .graph = graph};
    FG_TRY(place_poses(&to));
    FG_TRY(read_ids(&to));
    FG_TRY(read_values(&to));
    for (size_t id = 0; to.placed && id < fg_variable_slots(graph); id++) {
        if (is_pose(&to, fg_variable_at(graph, id))) {
            print_vertices(&to, fg_variable_at(graph, id));
        }
    }
    for (size_t id = 0; id < fg_factor_slots(graph); id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        if (factor && factor->type->role != FG_ROLE_DATA) {
            FG_TRY(strcmp(factor->type->name, "between") == 0
                       ? print_edges(&to, factor)
                       : refuse(&to, factor->name, "is another factor"));
        }
    }
    for (size_t place = 0; place < to.count && to.out.status == FG_OK; place++) {
        if (!isnan(to.values[place * to.space->size])) {
            fg_print(&to.out, "FIX");
            print_id(&to, place);
            fg_print(&to.out, "\n");
        }
    }
    return fg_printer_finish(&to.out, file);
}
