/* Applies a family's law to each block of each row. */
#include "factors/family.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "factors/broadcast.h"
#include "factors/family_laws.h"
#include "math/dense.h"

enum { OF };

/* One of the law's inputs, with numbers and diagonals spread out to whole blocks. */
typedef struct {
    fg_input given;
    fg_layout layout;
    size_t width, size; /* of one block, and of one row */
    fg_rows values;
} spread_input;

typedef struct {
    const fg_law *law;
    size_t side, blocks;
    int input_count;
    spread_input inputs[FG_LAW_INPUTS];
    double *scratch;
} family_plate;

bool fg_has_family(const fg_factor *prior) {
    for (int i = 0; i < prior->argument_count; i++) {
        if (prior->arguments[i].channel >= FG_PRIOR_FAMILY) {
            return true;
        }
    }
    return false;
}

fg_family_id fg_family_of(const fg_factor *prior) {
    const fg_argument *word = fg_argument_of(prior, FG_PRIOR_FAMILY);
    return word ? (fg_family_id)word->word : FG_FAMILY_DIRICHLET;
}

static size_t width_of(fg_block_extent extent, size_t side) {
    return extent == FG_EXTENT_MATRIX ? side * side : extent == FG_EXTENT_VECTOR ? side : 1;
}

static fg_layout layout_of(const fg_input *given, fg_block_extent extent, size_t side) {
    if (extent == FG_EXTENT_MATRIX && given->size < side * side) {
        return (fg_layout){given->size == 1 ? FG_SPREAD_IDENTITY : FG_SPREAD_DIAGONAL, side, side};
    }
    if (extent == FG_EXTENT_VECTOR && given->size == 1) {
        return (fg_layout){FG_SPREAD_FILL, side, 1};
    }
    return (fg_layout){FG_SPREAD_DENSE, given->size, 1};
}

static family_plate describe(const fg_batch *batch) {
    const fg_law *law = &fg_laws[fg_family_of(batch->factor)];
    const fg_argument *of = fg_argument_of(batch->factor, OF);
    const bool by_component = law->inputs[0].extent == FG_EXTENT_NUMBER || of->rank == 0;
    family_plate plate = {.law = law,
                          .side = by_component ? 1 : of->shape[of->rank - 1],
                          .input_count = law->inputs[2].channel ? 3 : 2};
    for (int i = 0; i < plate.input_count; i++) {
        spread_input *input = &plate.inputs[i];
        input->given = fg_input_of(batch, law->inputs[i].channel, 0);
        input->layout = layout_of(&input->given, law->inputs[i].extent, plate.side);
        input->width = width_of(law->inputs[i].extent, plate.side);
        input->size = input->layout.height * input->layout.width;
    }
    plate.blocks = of->size / plate.inputs[0].width;
    return plate;
}

static size_t offset_of(const spread_input *input, size_t block) {
    return input->size > input->width ? block * input->width : 0;
}

static fg_law_point point_at(const family_plate *plate, size_t row, size_t block) {
    const double *at[FG_LAW_INPUTS] = {0};
    for (int i = 0; i < plate->input_count; i++) {
        const spread_input *input = &plate->inputs[i];
        at[i] = input->values.data ? fg_row(input->values, row) + offset_of(input, block) : NULL;
    }
    return (fg_law_point){plate->side, at[0], at[1], at[2], plate->scratch};
}

static double work_per_row(const family_plate *plate) {
    return (double)plate->blocks * (double)plate->inputs[0].width * (60 + (double)plate->side);
}

static fg_status find_fault(fg_context *context, const fg_batch *batch, const family_plate *plate) {
    const size_t stride = plate->inputs[1].values.stride + plate->inputs[2].values.stride;
    for (size_t row = 0; row < fg_distinct_rows(stride, batch->count); row++) {
        FG_TRY(fg_spend(context, work_per_row(plate)));
        for (size_t block = 0; block < plate->blocks; block++) {
            const fg_law_point at = point_at(plate, row, block);
            const char *fault = plate->law->fault(&at);
            if (fault) {
                return fg_refuse_channel(&context->error, batch->factor,
                                         plate->law->inputs[2].channel, "%s", fault);
            }
        }
    }
    return FG_OK;
}

/* Checks the parameters that are known, and spreads them out if all are. */
static fg_status load(fg_context *context, const fg_batch *batch, fg_arena *arena,
                      family_plate *plate) {
    bool known = true;
    for (int i = 1; i < plate->input_count; i++) {
        FG_TRY(fg_require_range(context, batch, plate->law->inputs[i].channel,
                                plate->law->inputs[i].range));
        known &= plate->inputs[i].given.known;
    }
    if (plate->inputs[0].given.argument->domain == FG_POSITIVE) {
        FG_TRY(fg_require_range(context, batch, FG_PRIOR_LOW, FG_AT_LEAST_ZERO));
    }
    plate->inputs[0].values = plate->inputs[0].given.values;
    for (int i = 1; known && i < plate->input_count; i++) {
        spread_input *input = &plate->inputs[i];
        FG_TRY(fg_broadcast(context, input->layout, input->given.values, 1, batch->count, arena,
                            &input->values));
    }
    plate->scratch = FG_TAKE(arena, double, 3 * plate->inputs[0].width);
    FG_TRY(arena->status);
    return known && plate->law->fault ? find_fault(context, batch, plate) : FG_OK;
}

static fg_status check_channels(fg_error *error, const fg_factor *factor) {
    const fg_law *law = &fg_laws[fg_family_of(factor)];
    const char *name = fg_family_names[fg_family_of(factor)];
    if (!fg_argument_of(factor, FG_PRIOR_FAMILY) &&
        !fg_argument_of(factor, FG_PRIOR_CONCENTRATION)) {
        return fg_refuse_channel(error, factor, FG_PRIOR_FAMILY, "is needed with these parameters");
    }
    for (int channel = OF + 1; channel < FG_PRIOR_END; channel++) {
        const bool is_needed =
            channel == law->inputs[1].channel || channel == law->inputs[2].channel;
        const bool is_given = fg_argument_of(factor, channel) != NULL;
        if (channel != FG_PRIOR_FAMILY && is_needed != is_given) {
            const fg_channel *channels = factor->type->channels;
            const bool has_two = law->inputs[2].channel != 0;
            return fg_refuse_channel(error, factor, channel, "%s: the family %s takes `%s%s%s`",
                                     is_needed ? "is missing" : "has no meaning", name,
                                     channels[law->inputs[1].channel].name,
                                     has_two ? "` and `" : "",
                                     has_two ? channels[law->inputs[2].channel].name : "");
        }
    }
    const fg_domain domain = fg_argument_of(factor, OF)->domain;
    const fg_block_extent extent = law->inputs[0].extent;
    static const char *const types[] = {"`real` or `positive`", "`simplex`", "`covariance`"};
    const bool fits[] = {domain == FG_REAL || domain == FG_POSITIVE, domain == FG_SIMPLEX,
                         domain == FG_COVARIANCE};
    return fits[extent]
               ? FG_OK
               : fg_refuse_channel(error, factor, OF, "must be a %s variable for the family %s",
                                   types[extent], name);
}

static fg_status check_sizes(fg_error *error, const fg_factor *factor, const family_plate *plate) {
    for (int i = 1; i < plate->input_count; i++) {
        const spread_input *input = &plate->inputs[i];
        const int channel = plate->law->inputs[i].channel;
        const size_t size = input->given.size;
        const bool is_shared = size == input->width || (input->width > 1 && size == plate->side);
        FG_TRY(fg_require_numbers(error, factor, channel,
                                  is_shared ? size : plate->blocks * input->width));
    }
    return FG_OK;
}

fg_status fg_family_check(fg_context *context, const fg_factor *factor) {
    FG_TRY(check_channels(&context->error, factor));
    const fg_batch batch = fg_unbound(factor);
    family_plate plate = describe(&batch);
    FG_TRY(check_sizes(&context->error, factor, &plate));
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = load(context, &batch, &scratch, &plate);
    fg_arena_free(&scratch);
    return status;
}

static bool is_missing(const family_plate *plate, const fg_law_point *at) {
    return fg_count_nan(plate->inputs[0].width, at->x) > 0;
}

/* A block can be integrated out only as a whole. */
static bool has_part_blocks(const fg_batch *batch, const family_plate *plate) {
    const spread_input *x = &plate->inputs[0];
    const size_t rows = x->given.known ? 0 : fg_distinct_rows(x->values.stride, batch->count);
    for (size_t i = 0; i < rows * plate->blocks; i++) {
        const fg_law_point at = point_at(plate, i / plate->blocks, i % plate->blocks);
        if (fg_count_nan(x->width, at.x) % x->width != 0) {
            return true;
        }
    }
    return false;
}

fg_status fg_family_lower(fg_context *context, const fg_batch *batch, fg_arena *arena,
                          fg_form *form) {
    family_plate *plate = FG_TAKE(arena, family_plate, 1);
    FG_TRY(arena->status);
    *plate = describe(batch);
    FG_TRY(load(context, batch, arena, plate));
    if (!fg_parameters_known(batch) || has_part_blocks(batch, plate)) {
        return FG_OK;
    }
    double *tables;
    size_t rows;
    FG_TRY(fg_make_log_table(context, batch, arena, form, &tables, &rows));
    form->working = plate;
    for (size_t row = 0; row < rows; row++) {
        FG_TRY(fg_spend(context, work_per_row(plate)));
        double sum = 0;
        for (size_t block = 0; block < plate->blocks; block++) {
            const fg_law_point at = point_at(plate, row, block);
            sum += is_missing(plate, &at) ? 0 : plate->law->log_density(&at, NULL);
        }
        tables[row] = isfinite(sum) ? sum : -INFINITY;
    }
    return FG_OK;
}

fg_status fg_family_pull_back(fg_context *context, const fg_batch *batch, const fg_form *form,
                              fg_arena *arena) {
    const family_plate *plate = form->working;
    const size_t rows = fg_distinct_rows(form->counts.stride, batch->count);
    double *slopes[FG_LAW_INPUTS];
    fg_sums sums[FG_LAW_INPUTS];
    for (int i = 0; i < FG_LAW_INPUTS; i++) {
        const spread_input *input = &plate->inputs[i];
        slopes[i] = FG_TAKE(arena, double, plate->inputs[0].width);
        sums[i] = fg_sums_new(arena, input->given.gradient.stride, batch->count, input->size);
    }
    FG_TRY(arena->status);
    for (size_t row = 0; row < rows; row++) {
        const double weight = *fg_sum_row(form->counts, row);
        FG_TRY(fg_spend(context, 2 * work_per_row(plate)));
        for (size_t block = 0; block < plate->blocks && weight != 0; block++) {
            const fg_law_point at = point_at(plate, row, block);
            if (is_missing(plate, &at) || !isfinite(plate->law->log_density(&at, slopes))) {
                continue;
            }
            for (int i = 0; i < plate->input_count; i++) {
                fg_axpy(plate->inputs[i].width, -weight, slopes[i],
                        fg_sum_row(sums[i], row) + offset_of(&plate->inputs[i], block));
            }
        }
    }
    for (int i = 0; i < plate->input_count; i++) {
        const spread_input *input = &plate->inputs[i];
        if (input->given.gradient.data) {
            fg_broadcast_back(input->layout, sums[i], 1, batch->count, input->given.gradient);
        }
    }
    return FG_OK;
}

fg_status fg_family_predict(fg_context *context, const fg_batch *batch, const fg_form *form,
                            size_t row, fg_arena *arena, double *mean, double *cov) {
    (void)context;
    (void)batch;
    (void)arena;
    const family_plate *plate = form->working;
    const size_t size = plate->inputs[0].size;
    const size_t width = plate->inputs[0].width;
    fg_fill(size * size, 0, cov);
    for (size_t first = 0; first < size; first += width) {
        const fg_law_point at = point_at(plate, row, first / width);
        if (is_missing(plate, &at)) {
            plate->law->moments(&at, mean + first, cov + first * (size + 1), size);
        } else {
            memcpy(mean + first, at.x, width * sizeof *mean);
        }
    }
    return FG_OK;
}

static bool is_constant(const fg_factor *factor, int channel, double value) {
    const fg_argument *argument = fg_argument_of(factor, channel);
    return argument->source == FG_FROM_CONSTANT && argument->size == 1 &&
           *argument->numbers == value;
}

fg_conjugacy fg_family_conjugacy(const fg_factor *factor) {
    static const fg_exponential_family families[FG_FAMILY_COUNT] = {
        [FG_FAMILY_GAMMA] = FG_IS_GAMMA,     [FG_FAMILY_INVERSE_GAMMA] = FG_IS_INVERSE_GAMMA,
        [FG_FAMILY_BETA] = FG_IS_BETA,       [FG_FAMILY_DIRICHLET] = FG_IS_DIRICHLET,
        [FG_FAMILY_WISHART] = FG_IS_WISHART, [FG_FAMILY_INVERSE_WISHART] = FG_IS_INVERSE_WISHART,
    };
    const fg_family_id id = fg_family_of(factor);
    if (id == FG_FAMILY_UNIFORM && is_constant(factor, FG_PRIOR_LOW, 0) &&
        is_constant(factor, FG_PRIOR_HIGH, 1)) {
        return (fg_conjugacy){FG_IS_BETA, OF, -1, -1};
    }
    const int second = fg_laws[id].inputs[2].channel;
    return (fg_conjugacy){families[id], OF, fg_laws[id].inputs[1].channel, second ? second : -1};
}
