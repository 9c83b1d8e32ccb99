#include "factors/robust.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "factors/input.h"
#include "factors/residual.h"
#include "math/dense.h"
#include "math/special.h"
#include "math/tails.h"

enum { THRESHOLD = 1, DOF = 2 }; /* after the channel of the word */

/* The threshold is 95% as efficient as least squares on one Gaussian number. */
static const double usual_threshold = 1.345, most_threshold = 100;
static const double usual_dof = 4, most_dof = 1e6;

const char *const fg_robust_words[] = {"none", "huber", "cauchy", "student_t", NULL};

/* In polar coordinates, with x = k^2 / 2 and a = n / 2: within the threshold k, the series for the
 * incomplete gamma function; beyond it, the integral of r^(n - 1) exp(x - k r), by parts. The
 * curvature is 1 within; beyond, it is k / r in all directions but one. */
static void integrate_huber(fg_robustness *huber, size_t n) {
    const double k = huber->tuning;
    const double x = k * k / 2;
    const double a = (double)n / 2;
    double term = 2 * a * log(k) - x - log(2 * a);
    double within = term;
    for (size_t i = 1; a + (double)i < x || term > within - 40; i++) {
        term += log(x / (a + (double)i));
        within = fg_log_add(within, term);
    }
    double beyond = -x - log(k), bent = -INFINITY;
    for (size_t i = 1; i < n; i++) {
        bent = beyond + log(k * (double)i / (double)n);
        beyond = fg_log_add((double)i * log(k) - x, log((double)i) + beyond) - log(k);
    }
    const double whole = fg_log_add(within, beyond);
    huber->log_normaliser = M_LN2 + a * log(M_PI) - fg_log_gamma(a) + whole;
    huber->information = exp(within - whole) + exp(bent - whole);
}

static double number_in(const fg_factor *factor, int channel, double otherwise) {
    const fg_argument *argument = fg_argument_of(factor, channel);
    return argument ? argument->numbers[0] : otherwise;
}

static const fg_argument *word_of(const fg_factor *factor) {
    for (const fg_argument *a = factor->arguments; a < factor->arguments + factor->argument_count;
         a++) {
        if (a->source == FG_FROM_WORD &&
            factor->type->channels[a->channel].words == fg_robust_words) {
            return a->word == FG_NOT_ROBUST ? NULL : a;
        }
    }
    return NULL;
}

bool fg_is_robust(const fg_factor *factor) {
    return word_of(factor) != NULL;
}

const fg_factor *fg_without_robustness(const fg_factor *factor, fg_arena *arena) {
    if (!fg_is_robust(factor)) {
        return factor;
    }
    fg_factor *plain = fg_arena_copy(arena, factor, 1, sizeof *factor);
    fg_argument *arguments =
        fg_arena_copy(arena, factor->arguments, (size_t)factor->argument_count, sizeof *arguments);
    if (plain && arguments) {
        arguments[word_of(factor) - factor->arguments].word = FG_NOT_ROBUST;
        plain->arguments = arguments;
    }
    return plain;
}

fg_robustness fg_robustness_of(const fg_factor *factor, size_t height) {
    const fg_argument *word = word_of(factor);
    const double n = (double)height;
    if (!word) {
        return (fg_robustness){
            .height = n, .log_normaliser = n / 2 * FG_LOG_TWO_PI, .information = 1};
    }
    fg_robustness r = {
        .kind = word->word, .argument = (int)(word - factor->arguments), .height = n};
    if (r.kind == FG_HUBER) {
        r.tuning = number_in(factor, word->channel + THRESHOLD, usual_threshold);
        integrate_huber(&r, height);
    } else {
        r.tuning = r.kind == FG_CAUCHY ? 1 : number_in(factor, word->channel + DOF, usual_dof);
        r.log_normaliser = fg_log_gamma(r.tuning / 2) - fg_log_gamma((r.tuning + n) / 2) +
                           n / 2 * log(r.tuning * M_PI);
        r.information = (r.tuning + n) / (r.tuning + n + 2);
    }
    return r;
}

double fg_robust_energy(const fg_robustness *robustness, double square, double *weight) {
    const double tuning = robustness->tuning;
    if (robustness->kind == FG_CAUCHY || robustness->kind == FG_STUDENT_T) {
        *weight = (tuning + robustness->height) / (tuning + square);
        return robustness->log_normaliser +
               (tuning + robustness->height) / 2 * log1p(square / tuning);
    }
    if (robustness->kind == FG_HUBER && square > tuning * tuning) {
        *weight = tuning / sqrt(square);
        return robustness->log_normaliser + tuning * (sqrt(square) - tuning / 2);
    }
    *weight = 1;
    return robustness->log_normaliser + square / 2;
}

double fg_robust_decay(const fg_robustness *robustness, double weight) {
    if (robustness->kind == FG_HUBER) {
        return weight < 1 ? weight / (2 * robustness->tuning * robustness->tuning) : 0;
    }
    return robustness->kind == FG_NOT_ROBUST ? 0 : 1 / (robustness->tuning + robustness->height);
}

static fg_status check_tuning(fg_error *error, const fg_factor *factor, int channel,
                              fg_robust_kind of_kind, double most) {
    const fg_argument *argument = fg_argument_of(factor, channel);
    const fg_argument *word = word_of(factor);
    if (!argument) {
        return FG_OK;
    }
    if (!word || word->word != (int)of_kind) {
        return fg_refuse_channel(error, factor, channel, "has no meaning unless `robust` is \"%s\"",
                                 fg_robust_words[of_kind]);
    }
    if (argument->source != FG_FROM_CONSTANT || argument->size != 1 ||
        !(argument->numbers[0] > 0 && argument->numbers[0] <= most)) {
        return fg_refuse_channel(error, factor, channel, "must be a number above 0, up to %g",
                                 most);
    }
    return FG_OK;
}

fg_status fg_robust_check(fg_error *error, const fg_factor *factor, int channel) {
    FG_TRY(check_tuning(error, factor, channel + THRESHOLD, FG_HUBER, most_threshold));
    return check_tuning(error, factor, channel + DOF, FG_STUDENT_T, most_dof);
}

fg_status fg_refuse_singular_robust(fg_error *error, const fg_factor *factor) {
    return fg_refuse_channel(error, factor, word_of(factor)->channel,
                             "needs noise in every direction, and `cov` is singular");
}

/* What a robust form keeps of the Gaussian one. */
typedef struct {
    fg_form gaussian;
    double *weights;     /* by row */
    double *multipliers; /* by row: inverse(cov) r */
    fg_sums precisions;
} working;

/* Residuals of one number need no factorisation. */
static fg_status score_numbers(fg_context *context, const fg_batch *batch, const working *kept,
                               double *log_densities) {
    const fg_form *form = &kept->gaussian;
    const fg_robustness robustness = fg_robustness_of(batch->factor, 1);
    double *residuals = kept->multipliers;
    FG_TRY(fg_spend(context, 20 * (double)batch->count));
    for (size_t row = 0; row < batch->count; row++) {
        residuals[row] = -*fg_row(form->offset, row);
    }
    for (const fg_port *port = form->ports; port < form->ports + form->port_count; port++) {
        const fg_rows values = batch->operands[port->argument].values;
        for (size_t j = 0; j < port->size; j++) {
            for (size_t row = 0; row < batch->count; row++) {
                residuals[row] += fg_row(port->matrix, row)[j] * fg_row(values, row)[j];
            }
        }
    }
    double half_log_det = 0;
    for (size_t row = 0; row < batch->count; row++) {
        double *precision = fg_sum_row(kept->precisions, row);
        if (row == 0 || form->cov.stride > 0) {
            const double cov = *fg_row(form->cov, row);
            FG_TRY(cov > 0 ? FG_OK : fg_refuse_singular_robust(&context->error, batch->factor));
            *precision = 1 / cov;
            half_log_det = log(cov) / 2;
        }
        const double residual = residuals[row];
        kept->multipliers[row] = *precision * residual;
        log_densities[row] =
            -half_log_det -
            fg_robust_energy(&robustness, residual * kept->multipliers[row], &kept->weights[row]);
    }
    return FG_OK;
}

static fg_status score_rows(fg_context *context, const fg_batch *batch, const working *kept,
                            double *scratch, double *log_densities) {
    const fg_form *form = &kept->gaussian;
    const size_t n = form->height;
    const fg_robustness robustness = fg_robustness_of(batch->factor, n);
    double half_log_det = 0;
    for (size_t row = 0; row < batch->count; row++) {
        FG_TRY(fg_spend(context, 60 + (double)(n * n * (form->cov.stride ? n : 2))));
        double *precision = fg_sum_row(kept->precisions, row);
        if (row == 0 || form->cov.stride > 0) {
            half_log_det = fg_invert(n, fg_row(form->cov, row), scratch, precision) / 2;
        }
        if (isnan(half_log_det)) {
            return fg_refuse_singular_robust(&context->error, batch->factor);
        }
        double *multiplier = kept->multipliers + row * n;
        fg_find_residual(batch, form, row, scratch, NULL);
        fg_multiply(n, 1, n, 1, precision, FG_AS_IS, scratch, FG_AS_IS, multiplier);
        log_densities[row] =
            -half_log_det -
            fg_robust_energy(&robustness, fg_dot(n, scratch, multiplier), &kept->weights[row]);
    }
    return FG_OK;
}

fg_status fg_robust_lower(fg_context *context, const fg_batch *batch, fg_arena *arena,
                          fg_form *form) {
    if (!word_of(batch->factor)) {
        return FG_OK;
    }
    const fg_form gaussian = *form;
    *form = (fg_form){.child = -1};
    for (int i = 0; i < batch->factor->argument_count; i++) {
        if (!batch->operands[i].known) {
            return FG_OK;
        }
    }
    const size_t n = gaussian.height;
    const size_t noises = fg_distinct_rows(gaussian.cov.stride, batch->count);
    const working kept = {gaussian,
                          FG_TAKE(arena, double, batch->count),
                          FG_ZEROS(arena, double, fg_multiply_sizes(batch->count, n)),
                          {FG_TAKE(arena, double, fg_multiply_sizes(noises, n * n)),
                           gaussian.cov.stride ? n * n : 0}};
    double *log_densities = FG_TAKE(arena, double, batch->count);
    double *scratch = FG_TAKE(arena, double, n *n);
    *form = (fg_form){.kind = FG_FORM_TABLE,
                      .child = -1,
                      .working = fg_arena_copy(arena, &kept, 1, sizeof kept),
                      .size = 1,
                      .table = {log_densities, 1},
                      .in_logs = true};
    FG_TRY(arena->status);
    return n == 1 ? score_numbers(context, batch, &kept, log_densities)
                  : score_rows(context, batch, &kept, scratch, log_densities);
}

/* The adjoints of form.h for a known residual, whose multiplier is scaled by its weight. */
static void pull_back_row(const fg_batch *batch, const working *kept, size_t row, double count) {
    const fg_form *form = &kept->gaussian;
    const size_t n = form->height;
    const double *u = kept->multipliers + row * n;
    const double pull = count * kept->weights[row];
    fg_axpy(n, -pull, u, fg_sum_row(form->d_offset, row));
    fg_axpy(n * n, count / 2, fg_sum_row(kept->precisions, row), fg_sum_row(form->d_cov, row));
    fg_multiply(n, n, 1, -pull / 2, u, FG_AS_IS, u, FG_AS_IS, fg_sum_row(form->d_cov, row));
    for (int i = 0; i < form->port_count; i++) {
        const fg_port *port = &form->ports[i];
        const fg_operand *operand = &batch->operands[port->argument];
        if (port->learns) {
            fg_multiply(n, port->size, 1, pull, u, FG_AS_IS, fg_row(operand->values, row), FG_AS_IS,
                        fg_sum_row(port->d_matrix, row));
        }
        if (operand->gradient.data) {
            fg_multiply(1, port->size, n, pull, u, FG_AS_IS, fg_row(port->matrix, row), FG_AS_IS,
                        fg_sum_row(operand->gradient, row));
        }
    }
}

fg_status fg_robust_pull_back(fg_context *context, const fg_batch *batch, fg_arena *arena,
                              const fg_form **form) {
    if (!word_of(batch->factor)) {
        return FG_OK;
    }
    working *kept = (*form)->working;
    fg_form *gaussian = &kept->gaussian;
    const size_t n = gaussian->height;
    gaussian->d_offset = fg_sums_new(arena, gaussian->offset.stride, batch->count, n);
    gaussian->d_cov = fg_sums_new(arena, gaussian->cov.stride, batch->count, n * n);
    for (int i = 0; i < gaussian->port_count; i++) {
        fg_port *port = &gaussian->ports[i];
        if (port->learns) {
            port->d_matrix = fg_sums_new(arena, port->matrix.stride, batch->count, n * port->size);
        }
    }
    FG_TRY(arena->status);
    for (size_t row = 0; row < batch->count; row++) {
        FG_TRY(fg_spend(context, 60 + 4 * (double)(n * n)));
        pull_back_row(batch, kept, row, *fg_sum_row((*form)->counts, row));
    }
    *form = gaussian;
    return FG_OK;
}
