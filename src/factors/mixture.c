#include "factors/mixture.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "math/dense.h"

/* One row in one state, in the words of form.h, with zeros where the child is missing. */
typedef struct {
    size_t height;
    double *expected;   /* the child's mean */
    double *multiplier; /* u */
    double *complement; /* D */
    double *lower;
    double log_density;
} reading;

static reading reading_new(size_t height, fg_arena *arena) {
    return (reading){height,
                     FG_TAKE(arena, double, height),
                     FG_TAKE(arena, double, height),
                     FG_TAKE(arena, double, height *height),
                     FG_TAKE(arena, double, height *height),
                     0};
}

static const fg_linear *relation_of(const fg_form *state) {
    return state->working;
}

static const double *child_at(const fg_mixture *mixture, size_t row) {
    return fg_row(relation_of(mixture->forms)->products[0].vector.values, row);
}

/* Whether a row is left to the general path. One that is wholly missing has density 1. */
static bool needs_reading(const fg_mixture *mixture, size_t row) {
    const size_t height = mixture->forms->height;
    const size_t gaps = fg_count_nan(height, child_at(mixture, row));
    return gaps < height && (gaps > 0 || !mixture->in_blocks);
}

static bool is_complete(const fg_mixture *mixture) {
    return relation_of(mixture->forms)->products[0].vector.known;
}

/* The rows that may need the general path. One number is never partly missing. */
static size_t rows_to_read(const fg_mixture *mixture) {
    const bool has_whole_rows = is_complete(mixture) || mixture->forms->height == 1;
    return mixture->in_blocks && has_whole_rows ? 0 : relation_of(mixture->forms)->batch.count;
}

/* Missing components are given unit noise of their own and no residual, which leaves the others'
 * marginal. Fails with FG_DECLINED if the covariance of those is singular. */
static fg_status read_row(fg_context *context, const fg_form *state, size_t row, reading *r) {
    const fg_linear *linear = relation_of(state);
    const size_t n = r->height;
    const double *child = fg_row(linear->products[0].vector.values, row);
    FG_TRY(fg_spend(context, 100 + (double)(n * n * n)));
    memcpy(r->expected, fg_row(state->offset, row), n * sizeof(double));
    for (int i = 1; i < state->port_count; i++) {
        fg_multiply(n, 1, state->ports[i].size, -1, fg_row(state->ports[i].matrix, row), FG_AS_IS,
                    fg_row(linear->products[i].vector.values, row), FG_AS_IS, r->expected);
    }
    const double *cov = fg_row(state->cov, row);
    for (size_t i = 0; i < n; i++) {
        r->multiplier[i] = isnan(child[i]) ? 0 : child[i] - r->expected[i];
        for (size_t j = 0; j < n; j++) {
            r->lower[i * n + j] = isnan(child[i]) || isnan(child[j]) ? i == j : cov[i * n + j];
        }
    }
    if (!fg_cholesky(n, r->lower)) {
        return FG_DECLINED;
    }
    fg_solve_lower(n, r->lower, FG_AS_IS, 1, r->multiplier);
    r->log_density = -fg_dot(n, r->multiplier, r->multiplier) / 2;
    fg_solve_lower(n, r->lower, FG_TRANSPOSED, 1, r->multiplier);
    fg_cholesky_inverse(n, r->lower, r->complement);
    for (size_t i = 0; i < n; i++) {
        if (isnan(child[i])) {
            r->complement[i * n + i] = 0;
        } else {
            r->log_density -= log(r->lower[i * n + i]) + FG_LOG_TWO_PI / 2;
        }
    }
    return FG_OK;
}

/* Lowering */

static bool is_mixture(const fg_linear *linear) {
    bool known = linear->offset.known && linear->noise.input.known;
    for (int i = 1; i < linear->product_count; i++) {
        known = known && linear->products[i].matrix.known && linear->products[i].vector.known;
    }
    return known;
}

/* A batch without rows has no numbers, not even shared ones. */
static bool fits_blocks(const fg_form *state) {
    bool shared =
        relation_of(state)->batch.count > 0 && !state->offset.stride && !state->cov.stride;
    for (int i = 0; i < state->port_count; i++) {
        const fg_sums gradient = relation_of(state)->products[i].vector.gradient;
        shared = shared && !state->ports[i].matrix.stride && !(gradient.data && gradient.stride);
    }
    return shared;
}

/* Leaves *mixture NULL if the batch is none. */
static fg_status lower_states(fg_context *context, const fg_batch *batch,
                              const fg_linear_channels *channels, size_t states, fg_arena *arena,
                              fg_mixture **mixture) {
    fg_mixture *made = FG_TAKE(arena, fg_mixture, 1);
    fg_form *forms = FG_ZEROS(arena, fg_form, states);
    double *numbers = FG_ZEROS(arena, double, 2 * states);
    FG_TRY(arena->status);
    for (size_t state = 0; state < states; state++) {
        FG_TRY(fg_spend(context, 200));
        fg_linear *linear;
        FG_TRY(fg_linear_read(batch, channels, state, arena, &linear));
        numbers[state] = (double)state;
        linear->states = (fg_rows){&numbers[state], 0};
        FG_TRY(is_mixture(linear) ? fg_linear_form(context, linear, arena, &forms[state]) : FG_OK);
        if (forms[state].kind == FG_FORM_NONE) {
            return FG_OK;
        }
    }
    *made = (fg_mixture){states, forms, numbers + states, fits_blocks(forms)};
    *mixture = made;
    return FG_OK;
}

static fg_status score(fg_context *context, const fg_mixture *mixture, fg_arena *arena,
                       double *table) {
    FG_TRY(mixture->in_blocks ? fg_mixture_score_table(context, mixture, arena, table) : FG_OK);
    reading r = reading_new(mixture->forms->height, arena);
    FG_TRY(arena->status);
    const size_t rows = rows_to_read(mixture);
    for (size_t row = 0; row < rows; row++) {
        double *entries = table + row * mixture->states;
        if (needs_reading(mixture, row)) {
            for (size_t state = 0; state < mixture->states; state++) {
                FG_TRY(read_row(context, &mixture->forms[state], row, &r));
                entries[state] = r.log_density;
            }
        } else if (isnan(*child_at(mixture, row))) {
            fg_fill(mixture->states, 0, entries);
        }
    }
    return FG_OK;
}

/* All of the form but its numbers. */
static fg_status shape_form(const fg_batch *batch, const fg_argument *chooser, fg_mixture *mixture,
                            fg_arena *arena, fg_form *form) {
    fg_port *port = FG_TAKE(arena, fg_port, 1);
    FG_TRY(arena->status);
    if (chooser) {
        *port = (fg_port){.argument = (int)(chooser - batch->factor->arguments),
                          .size = mixture->states};
    }
    *form =
        (fg_form){.kind = FG_FORM_TABLE,
                  .ports = port,
                  .port_count = chooser != NULL,
                  .child = -1,
                  .integrated = is_complete(mixture) ? 0 : 1 + mixture->forms->ports[0].argument,
                  .size = mixture->states,
                  .in_logs = true,
                  .working = mixture};
    return FG_OK;
}

fg_status fg_mixture_lower(fg_context *context, const fg_batch *batch,
                           const fg_linear_channels *channels, const fg_argument *chooser,
                           fg_arena *arena, fg_form *form) {
    fg_mixture *mixture = NULL;
    FG_TRY(lower_states(context, batch, channels, chooser ? chooser->states : 1, arena, &mixture));
    if (!mixture) {
        return FG_OK;
    }
    double *table = FG_TAKE(arena, double, fg_multiply_sizes(batch->count, mixture->states));
    FG_TRY(arena->status);
    const fg_status status = score(context, mixture, arena, table);
    if (status == FG_DECLINED) {
        const int noise = relation_of(mixture->forms)->noise.input.argument->channel;
        return is_complete(mixture)
                   ? fg_refuse_channel(&context->error, batch->factor, noise,
                                       "must be positive definite to infer the switch")
                   : FG_OK;
    }
    FG_TRY(status);
    FG_TRY(shape_form(batch, chooser, mixture, arena, form));
    form->table = (fg_rows){table, mixture->states};
    return FG_OK;
}

/* The closed-form estimate of a coefficient reads the counts row by row, which a stream lacks. */
static bool learns_coefficients(const fg_form *state) {
    bool learns = false;
    for (int i = 0; i < state->port_count; i++) {
        learns |= state->ports[i].learns;
    }
    return learns;
}

fg_status fg_mixture_stream(fg_context *context, const fg_batch *batch,
                            const fg_linear_channels *channels, const fg_argument *chooser,
                            fg_arena *arena, fg_form *form) {
    fg_mixture *mixture = NULL;
    const fg_input child = fg_input_of(batch, channels->child, 0);
    if (child.known || child.size == 1) {
        FG_TRY(lower_states(context, batch, channels, chooser->states, arena, &mixture));
    }
    if (!mixture || !mixture->in_blocks || learns_coefficients(mixture->forms)) {
        return FG_DECLINED;
    }
    FG_TRY(shape_form(batch, chooser, mixture, arena, form));
    return fg_mixture_open_stream(context, mixture, arena, &form->stream);
}

/* Pulling back */

static void add_adjoints(bool in_blocks, size_t count, fg_arena *arena, fg_form *state) {
    const size_t n = state->height;
    state->d_offset = fg_sums_new(arena, !in_blocks, count, n);
    state->d_cov = fg_sums_new(arena, state->cov.stride, count, n * n);
    for (fg_port *port = state->ports; port < state->ports + state->port_count; port++) {
        if (port->learns) {
            port->d_matrix = fg_sums_new(arena, port->matrix.stride, count, n * port->size);
        }
    }
}

static void weigh_reading(const fg_form *state, size_t row, const reading *r, double weight) {
    const size_t n = r->height;
    const double *u = r->multiplier;
    double *d_cov = fg_sum_row(state->d_cov, row);
    fg_axpy(n, -weight, u, fg_sum_row(state->d_offset, row));
    fg_axpy(n * n, weight / 2, r->complement, d_cov);
    fg_multiply(n, n, 1, -weight / 2, u, FG_AS_IS, u, FG_AS_IS, d_cov);
    for (int i = 1; i < state->port_count; i++) {
        const fg_port *port = &state->ports[i];
        if (port->learns) {
            fg_multiply(n, port->size, 1, weight, u, FG_AS_IS,
                        fg_row(relation_of(state)->products[i].vector.values, row), FG_AS_IS,
                        fg_sum_row(port->d_matrix, row));
        }
    }
}

fg_status fg_mixture_pull_back(fg_context *context, const fg_batch *batch, const fg_form *form,
                               fg_arena *arena) {
    const fg_mixture *mixture = form->working;
    for (size_t state = 0; state < mixture->states; state++) {
        add_adjoints(mixture->in_blocks, batch->count, arena, &mixture->forms[state]);
    }
    reading r = reading_new(mixture->forms->height, arena);
    FG_TRY(arena->status);
    if (form->stream) {
        FG_TRY(fg_mixture_weigh_stream(context, form, arena));
    } else if (mixture->in_blocks) {
        FG_TRY(fg_mixture_weigh_table(context, mixture, form->counts.data, arena));
    }
    const size_t rows = rows_to_read(mixture);
    for (size_t row = 0; row < rows; row++) {
        const size_t states = needs_reading(mixture, row) ? mixture->states : 0;
        for (size_t state = 0; state < states; state++) {
            FG_TRY(read_row(context, &mixture->forms[state], row, &r));
            const double weight = fg_sum_row(form->counts, row)[state];
            weigh_reading(&mixture->forms[state], row, &r, weight);
            mixture->totals[state] += weight;
        }
    }
    for (size_t state = 0; state < mixture->states; state++) {
        FG_TRY(fg_pull_back_ports(context, batch, &mixture->forms[state]));
        FG_TRY(fg_linear_pull_back(context, batch, &mixture->forms[state], arena));
    }
    return FG_OK;
}

/* In one state the child has the mean `expected + cov u` and the covariance `cov - cov D cov`. The
 * states are pooled one by one, about the running mean. */
fg_status fg_mixture_predict(fg_context *context, const fg_form *form, size_t row,
                             fg_arena *scratch, double *mean, double *cov) {
    const fg_mixture *mixture = form->working;
    const size_t n = mixture->forms->height;
    reading r = reading_new(n, scratch);
    FG_TRY(scratch->status);
    fg_fill(n, 0, mean);
    fg_fill(n * n, 0, cov);
    double total = 0;
    for (size_t state = 0; state < mixture->states; state++) {
        const double weight = fg_sum_row(form->counts, row)[state];
        if (weight == 0) {
            continue;
        }
        const double *noise = fg_row(mixture->forms[state].cov, row);
        FG_TRY(read_row(context, &mixture->forms[state], row, &r));
        fg_set_product(n, n, n, noise, FG_AS_IS, r.complement, FG_AS_IS, r.lower);
        fg_multiply(n, n, n, -weight, r.lower, FG_AS_IS, noise, FG_AS_IS, cov);
        fg_axpy(n * n, weight, noise, cov);

        double *surprise = r.expected;
        fg_multiply(n, 1, n, 1, noise, FG_AS_IS, r.multiplier, FG_AS_IS, surprise);
        fg_axpy(n, -1, mean, surprise);
        fg_multiply(n, n, 1, weight * total / (total + weight), surprise, FG_AS_IS, surprise,
                    FG_AS_IS, cov);
        total += weight;
        fg_axpy(n, weight / total, surprise, mean);
    }
    const double *child = child_at(mixture, row);
    for (size_t i = 0; i < n; i++) { /* what is observed is so exactly, not to rounding */
        mean[i] = isnan(child[i]) ? mean[i] : child[i];
        for (size_t j = 0; j < n; j++) {
            cov[i * n + j] = isnan(child[i]) && isnan(child[j]) ? cov[i * n + j] : 0;
        }
    }
    return FG_OK;
}
