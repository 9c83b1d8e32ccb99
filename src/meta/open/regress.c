/* A linear-Gaussian kernel, outputs ~ N(A inputs + b, S). A private variable stacks the outputs,
 * and its belief with the inputs clamped to zero and to each unit vector gives b, S and A. With S =
 * L D L', the outputs are then told one at a time, each given those before it. */
#include <math.h>
#include <string.h>

#include "graph/private.h"
#include "infer/queries/probes.h"
#include "math/dense.h"
#include "meta/open/law.h"
#include "meta/open/marginalise.h"

typedef struct {
    fg_kernel *kernel;
    size_t inputs, outputs; /* numbers */
    const fg_graph *stacked;
    double *relation; /* outputs x (inputs + outputs + 1): see peel_noise */
    double *cov;
    double log_z;
} regression;

/* A copy of the top left corner of a matrix with `stride` numbers in a row. */
static fg_value block_of(fg_arena *arena, const double *matrix, size_t stride, size_t rows,
                         size_t columns) {
    double *block = FG_TAKE(arena, double, rows *columns);
    const size_t *width = fg_arena_copy(arena, &columns, 1, sizeof columns);
    for (size_t i = 0; width && i < rows; i++) {
        memcpy(block + i * columns, matrix + i * stride, columns * sizeof *block);
    }
    return fg_stack(arena, block, rows, 1, width);
}

static fg_status stack_outputs(regression *work) {
    const fg_kernel *kernel = work->kernel;
    const size_t first = kernel->input_count, count = kernel->count - first;
    const fg_linear_probe stack = {
        fg_private_name(kernel->graph, "outputs", &(size_t){0}, kernel->arena),
        fg_list_pins(kernel, first, count, true),
        fg_column_blocks(kernel->arena, (fg_rows){0}, work->outputs, kernel->sizes + first, count),
        .height = work->outputs};
    return fg_add_probe(kernel->context, kernel->graph, &stack, kernel->arena, &work->stacked);
}

static fg_status infer_gaussian(const fg_kernel *kernel, const fg_graph *graph,
                                const fg_query *query, fg_answer *answer) {
    FG_TRY(fg_infer_densities(kernel->context, graph, query, kernel->arena, answer));
    FG_TRY(fg_require_exact(kernel, answer));
    bool is_gaussian;
    FG_TRY(fg_is_all_gaussian(kernel->context, graph, query, kernel->arena, &is_gaussian));
    return is_gaussian ? FG_OK
                       : FG_FAIL(&kernel->context->error, FG_POLARITY,
                                 "the model is no linear-Gaussian kernel: some of its latent "
                                 "variables are not Gaussian; clamp them, or leave it as it is");
}

static fg_status respond_to(const regression *work, const double *inputs, fg_answer *answer) {
    const fg_kernel *kernel = work->kernel;
    fg_builder data = fg_build(kernel->arena, kernel->input_count);
    for (const fg_pin *pin = kernel->pins; pin < kernel->pins + kernel->input_count; pin++) {
        fg_put(&data, pin->here.text,
               fg_tensor(inputs + pin->first, pin->variable->rank, pin->variable->shape));
    }
    const fg_graph *clamped;
    FG_TRY(fg_edit_field(kernel->context, work->stacked, "data", fg_built_record(&data),
                         kernel->arena, &clamped));
    const fg_reference stack =
        fg_reference_whole(fg_variable_at(clamped, fg_variable_slots(clamped) - 1));
    fg_query query = fg_query_default();
    query.beliefs = &stack;
    query.belief_count = 1;
    const fg_status status = infer_gaussian(kernel, clamped, &query, answer);
    fg_graph_release(clamped);
    return status;
}

static bool is_near(double a, double b, double scale) {
    return fabs(a - b) <= 1e-8 * (scale + fabs(b));
}

/* Inputs that are clamped look linear to inference whatever is done with them, so try another
 * point. */
static fg_status verify(const regression *work, double *point) {
    const size_t width = work->inputs + work->outputs + 1;
    for (size_t j = 0; j < work->inputs; j++) {
        point[j] = -sqrt(2 + (double)j);
    }
    fg_answer answer;
    FG_TRY(respond_to(work, point, &answer));
    bool agrees = is_near(answer.log_z, work->log_z, 1);
    for (size_t i = 0; i < work->outputs; i++) {
        const double *row = work->relation + i * width;
        const size_t diagonal = i * work->outputs + i;
        const double scale =
            sqrt(fg_dot(width, row, row) * (1 + fg_dot(work->inputs, point, point)));
        agrees &= is_near(answer.beliefs->mean[i],
                          row[width - 1] + fg_dot(work->inputs, row, point), scale);
        agrees &=
            is_near(answer.beliefs->cov[diagonal], work->cov[diagonal], 1e-20 * scale * scale);
    }
    return agrees
               ? FG_OK
               : FG_FAIL(
                     &work->kernel->context->error, FG_POLARITY,
                     "the model is no linear-Gaussian kernel: it is not linear in its inputs, or "
                     "has data or priors that bear on them");
}

static fg_status measure(regression *work) {
    const size_t width = work->inputs + work->outputs + 1;
    double *point = FG_ZEROS(work->kernel->arena, double, work->inputs);
    FG_TRY(work->kernel->arena->status);
    fg_answer origin;
    FG_TRY(respond_to(work, point, &origin));
    memcpy(work->cov, origin.beliefs->cov, work->outputs * work->outputs * sizeof(double));
    work->log_z = origin.log_z;
    for (size_t j = 0; j < work->inputs; j++) {
        fg_answer moved;
        point[j] = 1;
        FG_TRY(respond_to(work, point, &moved));
        point[j] = 0;
        for (size_t i = 0; i < work->outputs; i++) {
            work->relation[i * width + j] = moved.beliefs->mean[i] - origin.beliefs->mean[i];
        }
    }
    for (size_t i = 0; i < work->outputs; i++) {
        work->relation[i * width + width - 1] = origin.beliefs->mean[i];
    }
    return verify(work, point);
}

/* Row i of the relation gives output i's mean from the inputs, the outputs and 1. This conditions
 * the later pins on one pin's numbers, `first` to `end`, and leaves that pin's covariance in
 * `noise`. The pin's own rows are eliminated too, so the caller has read them before. */
static void peel_noise(const regression *work, const double *variances, size_t first, size_t end,
                       double *noise) {
    const size_t n = work->outputs;
    const size_t width = work->inputs + n + 1;
    for (size_t k = first; k < end; k++) {
        const double *pivot_row = work->cov + k * n;
        if (!(pivot_row[k] > 1e-13 * variances[k])) {
            continue;
        }
        for (size_t i = k; i < end; i++) {
            for (size_t j = k; j < end; j++) {
                noise[(i - first) * (end - first) + j - first] +=
                    pivot_row[i] * pivot_row[j] / pivot_row[k];
            }
        }
        for (size_t i = k + 1; i < n; i++) {
            const double gain = pivot_row[i] / pivot_row[k];
            fg_axpy(n, -gain, pivot_row, work->cov + i * n);
            fg_axpy(width, -gain, work->relation + k * width, work->relation + i * width);
            work->relation[i * width + work->inputs + k] += gain;
        }
    }
}

static fg_status add_gaussians(const regression *work) {
    fg_kernel *kernel = work->kernel;
    fg_arena *arena = kernel->arena;
    const size_t width = work->inputs + work->outputs + 1;
    const fg_value variances = block_of(arena, work->cov, work->outputs + 1, work->outputs, 1);
    for (size_t index = kernel->input_count; index < kernel->count; index++) {
        const fg_pin *pin = &kernel->pins[index];
        const size_t size = pin->variable->size;
        const size_t first = pin->first - work->inputs;
        const double *rows = work->relation + first * width;
        FG_TRY(fg_spend(kernel->context, (double)(size * width * work->outputs)));
        fg_builder factor = fg_build(arena, 6);
        fg_put(&factor, "type", fg_text("gaussian"));
        fg_put(&factor, "of", pin->there);
        if (index > 0) {
            fg_put(&factor, "given", fg_list_pins(kernel, 0, index, false));
            fg_put(&factor, "A",
                   fg_column_blocks(arena, (fg_rows){rows, width}, size, kernel->sizes, index));
        }
        fg_put(&factor, "mean", block_of(arena, rows + width - 1, width, size, 1));
        double *noise = FG_ZEROS(arena, double, size *size);
        FG_TRY(arena->status);
        peel_noise(work, variances.numbers, first, first + size, noise);
        fg_put(&factor, "cov", block_of(arena, noise, size, size, size));
        fg_push(&kernel->factors, fg_built_record(&factor));
    }
    fg_add_weights(kernel, 0, fg_number(work->log_z));
    return arena->status;
}

fg_status fg_regress_kernel(fg_kernel *kernel) {
    const size_t outputs = kernel->size - kernel->input_size;
    if (outputs == 0) {
        return FG_FAIL(&kernel->context->error, FG_POLARITY,
                       "a Gaussian kernel needs an output that is not also an input");
    }
    regression work = {.kernel = kernel,
                       .inputs = kernel->input_size,
                       .outputs = outputs,
                       .relation = FG_ZEROS(kernel->arena, double, outputs *(kernel->size + 1)),
                       .cov = FG_TAKE(kernel->arena, double, outputs *outputs)};
    FG_TRY(kernel->arena->status);
    FG_TRY(stack_outputs(&work));
    const fg_status status = measure(&work);
    fg_graph_release(work.stacked);
    return status == FG_OK ? add_gaussians(&work) : status;
}
