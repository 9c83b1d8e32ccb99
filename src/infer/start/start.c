#include "infer/start/start.h"

#include <math.h>
#include <string.h>

#include "factors/types.h"
#include "infer/start/centres.h"
#include "math/dense.h"

/* What surrounds a parameter. One `unit` of its numbers is what one factor sees in one state. */
typedef struct {
    const fg_variable *variable;
    fg_use use;
    size_t unit;
    int rank;                 /* of a unit */
    const fg_sample *child;   /* the data that its factor explains, or NULL */
    const fg_sample *partner; /* the values that it multiplies, or NULL */
    double partner_variance;  /* in their place, or NaN */
    bool links;               /* its factor ties elements of one array together */
    fg_first_layer layer;
} setting;

static bool links_one_array(const fg_factor *factor) {
    const fg_argument *child = &factor->arguments[0];
    for (int i = 1; i < factor->argument_count && child->source == FG_FROM_VARIABLE; i++) {
        const fg_argument *other = &factor->arguments[i];
        if (other->source == FG_FROM_VARIABLE &&
            other->reference.variable == child->reference.variable) {
            return true;
        }
    }
    return false;
}

/* Of a perceptron's layers, only a network's last is in the units of its child. */
static bool reaches_child(const fg_use *use) {
    const fg_factor *factor = use->factor;
    const int channel = use->argument->channel;
    return (use->meaning != FG_AS_WEIGHT && use->meaning != FG_AS_BIAS) ||
           (factor->type == &fg_network_type &&
            use->argument + 1 ==
                fg_argument_of(factor, channel) + fg_arguments_in(factor, channel));
}

/* Whether it has a row of its child's means for each state of a variable: in `rates[z]`, perhaps
 * times an exposure, or in a plain `means[z]`. */
static bool is_picked_by_state(const fg_use *use) {
    const fg_factor *factor = use->factor;
    const fg_argument *rows = use->argument;
    if (!rows || !rows->in_formula || rows->rank == 0 ||
        rows->size != rows->shape[0] * factor->arguments->size) {
        return false;
    }
    bool has_states = false;
    for (int i = 0; i < factor->argument_count; i++) {
        has_states |= factor->arguments[i].states == rows->shape[0];
    }
    if (factor->type != &fg_gaussian_type) {
        return has_states && factor->type == &fg_poisson_type && rows->domain == FG_POSITIVE;
    }
    const fg_argument *mean = fg_argument_named(factor, "mean");
    return has_states && mean && mean->channel == rows->channel && mean->input_count == 2;
}

static fg_status find_setting(fg_survey *survey, const fg_variable *variable, setting *around) {
    fg_use use = fg_survey_use(survey, variable);
    const bool is_picked = is_picked_by_state(&use);
    use.meaning = is_picked ? FG_AS_LOCATION : use.meaning;
    *around = (setting){.variable = variable,
                        .use = use,
                        .unit = variable->size,
                        .rank = variable->rank,
                        .partner_variance = NAN};
    if (use.meaning == FG_AS_NUMBER) {
        return FG_OK;
    }
    if (use.argument->by_state || is_picked) {
        around->unit = use.argument->size / use.argument->shape[0];
        around->rank = use.argument->rank - 1;
    }
    around->links = links_one_array(use.factor);
    if (reaches_child(&use)) {
        FG_TRY(fg_survey_sample(survey, use.factor, use.factor->arguments, true, &around->child));
    }
    if (use.factor->type == &fg_network_type && around->child &&
        around->child->size != use.factor->arguments->size) {
        around->child = NULL; /* that data lies beyond another layer, or is labels */
    }
    FG_TRY(fg_survey_first_layer(survey, variable, &around->layer));
    if (around->layer.weights == variable) {
        around->partner = &around->layer.inputs;
    } else if (use.partner) {
        around->partner_variance = fg_survey_set_variance(survey, use.partner);
        FG_TRY(fg_survey_sample(survey, use.factor, use.partner, false, &around->partner));
    }
    return FG_OK;
}

/* Component i of `size` has its own moment where the data has as many, and otherwise their mean. */
static double moment_for(const fg_sample *sample, const double *moments, size_t i, size_t size) {
    if (sample->size == size) {
        return moments[i];
    }
    double sum = 0;
    for (size_t j = 0; j < sample->size; j++) {
        sum += moments[j];
    }
    return sum / (double)sample->size;
}

static double child_variance(const setting *around, size_t i, size_t size) {
    return around->child ? moment_for(around->child, around->child->variance, i, size) : 1;
}

/* The length of the last axis of a unit. */
static size_t width_of(const setting *around) {
    const fg_variable *variable = around->variable;
    return around->rank > 0 ? variable->shape[variable->rank - 1] : 1;
}

/* The size at which a coefficient would explain all of the child by itself. */
static double coefficient_size(const setting *around, size_t at) {
    const fg_sample *partner = around->partner;
    const size_t width = around->layer.weights                       ? around->layer.inputs.size
                         : around->rank >= 2 || !around->use.partner ? width_of(around)
                                                                     : around->use.partner->size;
    const size_t height = around->unit % width == 0 ? around->unit / width : 1;
    const double variance = child_variance(around, at / width % height, height);
    if (partner) {
        const double mean = /* which biases take care of */
            around->layer.biases ? 0 : moment_for(partner, partner->mean, at % width, width);
        return sqrt(variance /
                    (moment_for(partner, partner->variance, at % width, width) + mean * mean));
    }
    if (around->use.meaning == FG_AS_WEIGHT) { /* its inputs are of unit size */
        return sqrt(variance);
    }
    return around->links || isnan(around->partner_variance)
               ? 1
               : sqrt(variance / around->partner_variance);
}

static double typical_size(const setting *around, size_t at) {
    const size_t width = width_of(around);
    switch (around->use.meaning) {
    case FG_AS_LOCATION:
    case FG_AS_BIAS:
        return sqrt(child_variance(around, at, around->unit));
    case FG_AS_COEFFICIENT:
    case FG_AS_WEIGHT:
        return coefficient_size(around, at);
    case FG_AS_VARIANCE:
        return child_variance(around, at % width, width);
    case FG_AS_PRECISION:
        return 1 / child_variance(around, at % width, width);
    default:
        return 1;
    }
}

static void fill_sizes(const setting *around, double *sizes) {
    const size_t count = around->variable->count * around->variable->size;
    for (size_t i = 0; i < count; i++) {
        const double size = i < around->unit ? typical_size(around, i) : sizes[i - around->unit];
        sizes[i] = isnormal(size) ? size : 1;
    }
}

fg_status fg_typical_sizes(fg_survey *survey, const fg_variable *variable, double *sizes) {
    setting around;
    FG_TRY(find_setting(survey, variable, &around));
    fill_sizes(&around, sizes);
    return FG_OK;
}

static void start_simplices(size_t count, size_t width, double spread, fg_random *random,
                            double *values) {
    for (double *row = values; row < values + count; row += width) {
        double sum = 0;
        for (size_t i = 0; i < width; i++) {
            sum += row[i] = exp(spread * fg_random_normal(random));
        }
        fg_scale(width, 1 / sum, row);
    }
}

static bool is_noise(const setting *around) {
    return around->use.meaning == FG_AS_VARIANCE || around->use.meaning == FG_AS_PRECISION;
}

static bool on_diagonal(size_t at, size_t width) {
    return at / width % width == at % width;
}

/* The start of number `at` in a unit, from its typical size and a standard normal draw. */
static double start_number(const setting *around, size_t at, double size, double draw) {
    const fg_domain domain = around->variable->domain;
    const size_t width = width_of(around);
    if (domain == FG_COVARIANCE || (is_noise(around) && around->rank == 2)) {
        size = on_diagonal(at, width) ? size : 0;
    }
    if (is_noise(around)) {
        return size * (around->use.meaning == FG_AS_VARIANCE ? 0.5 : 2) * exp(0.3 * draw);
    }
    if (domain != FG_REAL) {
        return size * exp(0.3 * draw);
    }
    if (around->use.meaning == FG_AS_LOCATION || around->use.meaning == FG_AS_BIAS) {
        const fg_sample *data = around->links ? NULL : around->child;
        return (data ? moment_for(data, data->mean, at, around->unit) : 0) + 0.3 * size * draw;
    }
    if (around->use.meaning == FG_AS_COEFFICIENT && around->links) { /* stable dynamics */
        const bool decays = around->unit == 1 || (around->rank == 2 && on_diagonal(at, width));
        return 0.5 * decays + 0.1 * draw / sqrt((double)width);
    }
    const double share = around->use.meaning == FG_AS_WEIGHT        ? 1
                         : around->use.meaning == FG_AS_COEFFICIENT ? 0.5
                                                                    : 0.1;
    return share * size * draw / sqrt((double)width);
}

/* Nothing is known of the units of what a formula reads, so a restart tries any; and it favours the
 * sign that most constants of nature are written with. */
static double any_size(fg_domain domain, fg_random *random) {
    const double size = pow(10, 5 * fg_random_uniform(random) - 2.5);
    return domain == FG_REAL && fg_random_uniform(random) < 0.2 ? -size : size;
}

/* Whether the parameter is the means, or the rates, of a mixture over data. */
static bool wants_centres(const setting *around) {
    return around->use.meaning == FG_AS_LOCATION &&
           (is_picked_by_state(&around->use) ||
            (around->use.argument->by_state && around->variable->domain == FG_REAL)) &&
           !around->links && around->child && around->child->size == around->unit;
}

static const double LEAST_RATE = 0.1; /* for a state that seems to count nothing */

/* Centres that coincide, as they do if the data has few distinct values, would never part. */
static fg_status start_centres(fg_context *context, const setting *around, bool bold,
                               fg_random *random, double *values) {
    const size_t count = around->variable->count * around->variable->size;
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = fg_find_centres(context, around->child, count / around->unit,
                                             bold ? 1 : 5, random, &scratch, values);
    fg_arena_free(&scratch);
    for (size_t i = 0; i < count && status == FG_OK; i++) {
        values[i] +=
            (bold ? 0.3 : 0.01) * typical_size(around, i % around->unit) * fg_random_normal(random);
        values[i] =
            around->variable->domain == FG_POSITIVE ? fmax(fabs(values[i]), LEAST_RATE) : values[i];
    }
    return status;
}

/* A number that is outside the support starts near the middle. */
static void confine(const fg_variable *variable, fg_interval support, double spread,
                    fg_random *random, double *values) {
    const double low = variable->domain == FG_POSITIVE ? fmax(support.low, 0) : support.low;
    const double width = support.high - low;
    for (size_t i = 0; width > 0 && i < variable->count * variable->size; i++) {
        if (!(values[i] > low && values[i] < support.high)) {
            values[i] = low + width / (1 + exp(spread * fg_random_normal(random)));
        }
    }
}

/* Moves a first layer's biases so that they hold at the mean of its inputs, not at zero. */
static fg_status centre_biases(fg_context *context, fg_survey *survey, const fg_first_layer *layer,
                               uint64_t seed, bool bold, double *biases) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const double *weights = layer->set_weights;
    fg_status status = FG_OK;
    if (!weights || bold) {
        double *start = FG_TAKE(&scratch, double, layer->weights->size);
        status =
            start ? fg_start(context, survey, layer->weights, seed, bold, start) : scratch.status;
        weights = start;
    }
    if (status == FG_OK) {
        fg_multiply(layer->biases->size, 1, layer->inputs.size, -1, weights, FG_AS_IS,
                    layer->inputs.mean, FG_AS_IS, biases);
    }
    fg_arena_free(&scratch);
    return status;
}

fg_status fg_start(fg_context *context, fg_survey *survey, const fg_variable *variable,
                   uint64_t seed, bool bold, double *values) {
    const size_t count = variable->count * variable->size;
    const double boldness = bold ? 3 : 1;
    FG_TRY(fg_spend(context, 50 * (double)count));
    fg_random random = fg_random_seeded(seed);
    random = fg_random_seeded(fg_random_bits(&random) + variable->id);

    setting around;
    FG_TRY(find_setting(survey, variable, &around));
    if (around.layer.biases_are_set && !bold) {
        around.layer.biases = NULL; /* they will not start where they centre the inputs */
    }
    if (variable->domain == FG_SIMPLEX) {
        /* Weights start level; the rows of a table have to tell states apart. */
        const size_t width = variable->shape[variable->rank - 1];
        start_simplices(count, width, boldness * (count == width ? 0.1 : 0.4), &random, values);
        return FG_OK;
    }
    if (wants_centres(&around)) {
        return start_centres(context, &around, bold, &random, values);
    }
    const bool in_any_units = bold && around.use.argument && around.use.argument->in_formula &&
                              variable->domain != FG_COVARIANCE;
    fill_sizes(&around, values);
    for (size_t i = 0; i < count; i++) {
        values[i] = in_any_units ? any_size(variable->domain, &random)
                                 : start_number(&around, i % around.unit, values[i],
                                                boldness * fg_random_normal(&random));
    }
    confine(variable, fg_survey_support(survey, variable), 0.3 * boldness, &random, values);
    return around.layer.biases == variable
               ? centre_biases(context, survey, &around.layer, seed, bold, values)
               : FG_OK;
}

fg_status fg_default_start(fg_context *context, const fg_graph *graph, const fg_variable *variable,
                           uint64_t seed, double *values) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    fg_survey *survey;
    fg_status status = fg_survey_new(context, graph, &scratch, &survey);
    if (status == FG_OK) {
        status = fg_start(context, survey, variable, seed, false, values);
    }
    fg_arena_free(&scratch);
    return status;
}
