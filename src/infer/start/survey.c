#include "infer/start/survey.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "factors/family.h"
#include "factors/perceptron.h"
#include "factors/types.h"
#include "math/dense.h"

enum {
    SAMPLE_ROWS = 1024,
    MANY_ROWS = 16 * SAMPLE_ROWS,
    READ_NUMBERS = 4096, /* of data, at a time */
    REACH = 4,           /* passes over the factors in search of nearby data */
};

static const double WILD = 4;       /* standard deviations */
static const double DWARFED = 1e-4; /* a share of the variance */

typedef struct {
    fg_sample sample; /* its moments are NULL until it is read */
    double *rows;
    size_t capacity, offered;
    size_t passing; /* rows that it is yet to pass over before it keeps another */
} reservoir;

typedef struct {
    fg_use use;
    reservoir data;
    reservoir *nearest;
    double set_variance; /* 0: no factor gives it noise; NaN: some of that is not constant */
    fg_interval support;
} note;

struct fg_survey {
    fg_context *context;
    const fg_graph *graph;
    fg_arena *arena;
    note *notes; /* by variable */
    fg_random random;
    bool linked; /* `nearest` has been found */
};

/* Uses */

static const char *channel_name(const fg_factor *factor, const fg_argument *argument) {
    return factor->type->channels[argument->channel].name;
}

/* The other half of A x, or NULL. */
static const fg_argument *partner_of(const fg_factor *factor, const fg_argument *argument) {
    const fg_channel *channel = &factor->type->channels[argument->channel];
    int other = 0;
    if (channel->flags & FG_CHANNEL_PAIRED) {
        other = argument->channel - 1;
    } else if (channel[1].flags & FG_CHANNEL_PAIRED) {
        other = argument->channel + 1;
    } else {
        return NULL;
    }
    const fg_argument *others = fg_argument_of(factor, other);
    return others ? others + (argument - fg_argument_of(factor, argument->channel)) : NULL;
}

fg_use fg_use_of(const fg_factor *factor, const fg_argument *argument) {
    static const char *const locations[] = {"of",     "over",   "given", "mean",
                                            "equals", "target", NULL};
    if (argument->in_formula) {
        return (fg_use){factor, argument, NULL, FG_AS_NUMBER};
    }
    const char *name = channel_name(factor, argument);
    if (strcmp(name, "weights") == 0) {
        return (fg_use){factor, argument, NULL, FG_AS_WEIGHT};
    }
    if (strcmp(name, "biases") == 0) {
        return (fg_use){factor, argument, NULL, FG_AS_BIAS};
    }
    fg_use use = {factor, argument, partner_of(factor, argument), FG_AS_NUMBER};
    if (use.partner) {
        use.meaning = FG_AS_COEFFICIENT;
    } else if (strcmp(name, "cov") == 0) {
        use.meaning = FG_AS_VARIANCE;
    } else if (strcmp(name, "precision") == 0) {
        use.meaning = FG_AS_PRECISION;
    } else if (fg_word_index(locations, name) >= 0) {
        use.meaning = FG_AS_LOCATION;
    }
    return use;
}

static note *note_of(const fg_survey *survey, const fg_argument *argument) {
    return argument->source == FG_FROM_VARIABLE ? &survey->notes[argument->reference.variable]
                                                : NULL;
}

static void note_noise(note *child, const fg_use *noise) {
    const fg_argument *argument = noise->argument;
    if (argument->source != FG_FROM_CONSTANT) {
        child->set_variance = NAN;
        return;
    }
    const double first = argument->numbers[0];
    const double variance = noise->meaning == FG_AS_PRECISION ? 1 / first : first;
    if (variance > 0 && (child->set_variance == 0 || variance < child->set_variance)) {
        child->set_variance = variance;
    }
}

/* The interval outside which a factor is zero or undefined, if constants say so; or an empty one.
 */
static fg_interval support_of(const fg_factor *factor, const fg_argument *argument) {
    const bool has_family =
        factor->type == &fg_prior_type && argument == factor->arguments && fg_has_family(factor);
    if ((has_family && fg_family_of(factor) == FG_FAMILY_BETA) ||
        (!argument->in_formula && strcmp(channel_name(factor, argument), "probability") == 0)) {
        return (fg_interval){0, 1};
    }
    const fg_argument *low = has_family ? fg_argument_of(factor, FG_PRIOR_LOW) : NULL;
    const fg_argument *high = has_family ? fg_argument_of(factor, FG_PRIOR_HIGH) : NULL;
    if (low && fg_is_constant(low) && fg_is_constant(high) && factor->count > 0) {
        return (fg_interval){low->numbers[0], high->numbers[0]};
    }
    return (fg_interval){0, 0};
}

static void narrow(fg_interval *interval, fg_interval to) {
    if (interval->low == interval->high) {
        *interval = to;
    } else if (to.low < to.high) {
        *interval = (fg_interval){fmax(interval->low, to.low), fmin(interval->high, to.high)};
    }
}

static void note_factor(fg_survey *survey, const fg_factor *factor) {
    note *child = note_of(survey, &factor->arguments[0]);
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_use use = fg_use_of(factor, &factor->arguments[i]);
        note *noted = note_of(survey, use.argument);
        if (noted &&
            (!noted->use.factor || (i > 0 && (noted->use.argument == noted->use.factor->arguments ||
                                              noted->use.factor->type == &fg_ratio_type)))) {
            noted->use = use;
        }
        if (noted) {
            narrow(&noted->support, support_of(factor, use.argument));
        }
        if (child && (use.meaning == FG_AS_VARIANCE || use.meaning == FG_AS_PRECISION)) {
            note_noise(child, &use);
        }
    }
}

static bool has_bearing(const fg_factor *factor) {
    return factor && factor->argument_count > 0 && factor->type->role != FG_ROLE_DATA &&
           factor->type->role != FG_ROLE_OPTIMISER;
}

/* Samples */

/* Keeps each row that is not wholly missing with the same chance. That of row n is k / n for a
 * sample of k, which changes so slowly that the wait for the next can be drawn as a geometric one.
 */
static fg_status offer(fg_survey *survey, reservoir *into, const double *rows, size_t count) {
    const size_t size = into->sample.size;
    FG_TRY(fg_spend(survey->context, (double)count * (5 + (double)size)));
    for (const double *row = rows; row < rows + count * size; row += size) {
        if (isnan(row[0]) && fg_count_nan(size, row) == size) {
            continue;
        }
        size_t place = into->offered++;
        if (into->passing > 0) {
            into->passing--;
            continue;
        }
        if (place < SAMPLE_ROWS) {
            into->rows = fg_arena_grow(survey->arena, into->rows, &into->capacity, place + 1,
                                       size * sizeof *row);
            FG_TRY(survey->arena->status);
        } else {
            const double rate = -log1p(-SAMPLE_ROWS / ((double)into->offered + 1));
            into->passing = (size_t)(-log(1 - fg_random_uniform(&survey->random)) / rate);
            place = fg_random_below(&survey->random, SAMPLE_ROWS);
        }
        memcpy(into->rows + place * size, row, size * sizeof *row);
    }
    return FG_OK;
}

/* Fills an empty reservoir from complete data, with a row from each of as many equal stretches.
 * That gives each row the same chance too, and reads only those that are kept. */
static fg_status pick_rows(fg_survey *survey, const fg_graph *revision, const fg_variable *variable,
                           reservoir *into) {
    const size_t size = variable->size;
    FG_TRY(fg_spend(survey->context, (double)(variable->count * size)));
    into->rows = fg_arena_grow(survey->arena, into->rows, &into->capacity, SAMPLE_ROWS,
                               size * sizeof *into->rows);
    FG_TRY(survey->arena->status);
    for (size_t i = 0; i < SAMPLE_ROWS; i++) {
        const size_t first = i * variable->count / SAMPLE_ROWS;
        const size_t end = (i + 1) * variable->count / SAMPLE_ROWS;
        fg_read_data(revision, variable->id, first + fg_random_below(&survey->random, end - first),
                     1, into->rows + i * size);
    }
    into->offered = variable->count;
    return FG_OK;
}

static fg_status observe_variable(fg_survey *survey, const fg_graph *revision,
                                  const fg_variable *variable, fg_arena *scratch) {
    reservoir *into = &survey->notes[variable->id].data;
    into->sample.size = variable->size;
    if (into->offered == 0 && variable->count >= MANY_ROWS &&
        !fg_has_gaps(revision, variable->id, (fg_extent){0, variable->count})) {
        return pick_rows(survey, revision, variable, into);
    }
    const size_t run = fg_min_size(variable->count, 1 + READ_NUMBERS / variable->size);
    double *rows = FG_TAKE(scratch, double, run * variable->size);
    FG_TRY(scratch->status);
    for (size_t first = 0; first < variable->count; first += run) {
        const size_t count = fg_min_size(run, variable->count - first);
        fg_read_data(revision, variable->id, first, count, rows);
        FG_TRY(offer(survey, into, rows, count));
    }
    return FG_OK;
}

fg_status fg_survey_observe(fg_survey *survey, const fg_graph *revision) {
    fg_arena scratch;
    fg_arena_init(&scratch, survey->context);
    fg_status status = FG_OK;
    for (size_t id = 0; id < fg_variable_slots(survey->graph) && status == FG_OK; id++) {
        const fg_variable *variable = fg_variable_at(survey->graph, id);
        if (variable->domain != FG_DISCRETE && fg_has_data(revision, id)) {
            status = observe_variable(survey, revision, variable, &scratch);
        }
    }
    fg_arena_free(&scratch);
    return status;
}

typedef struct {
    double mean, variance;
} moments;

/* Of the values within `reach` of a centre. */
static moments moments_near(const fg_sample *sample, size_t component, double centre,
                            double reach) {
    double count = 0;
    double mean = 0;
    double squares = 0;
    for (size_t row = 0; row < sample->count; row++) {
        const double value = sample->rows[row * sample->size + component];
        if (fabs(value - centre) <= reach) {
            const double surprise = value - mean;
            mean += surprise / ++count;
            squares += surprise * (value - mean);
        }
    }
    return (moments){mean, squares > 0 ? squares / count : 0};
}

/* A few wild values that dwarf the rest do not set the scale. A component that never varies takes
 * its square for a variance, or failing that 1. */
static void find_moments(const fg_sample *sample, size_t component, double *mean,
                         double *variance) {
    const moments all = moments_near(sample, component, 0, INFINITY);
    const moments tame = moments_near(sample, component, all.mean, WILD * sqrt(all.variance));
    const moments kept = tame.variance > 0 && tame.variance < DWARFED * all.variance ? tame : all;
    *mean = kept.mean;
    *variance = kept.variance > 0 ? kept.variance : kept.mean * kept.mean;
    *variance = isnormal(*variance) ? *variance : 1;
}

static fg_status read_sample(fg_survey *survey, reservoir *from, const fg_sample **sample) {
    *sample = from && from->offered > 0 ? &from->sample : NULL;
    if (!*sample || from->sample.mean) {
        return FG_OK;
    }
    const size_t size = from->sample.size;
    from->sample.rows = from->rows;
    from->sample.count = fg_min_size(from->offered, SAMPLE_ROWS);
    FG_TRY(fg_spend(survey->context, 5 * (double)(size * from->sample.count)));
    double *both = FG_TAKE(survey->arena, double, 2 * size);
    FG_TRY(survey->arena->status);
    for (size_t i = 0; i < size; i++) {
        find_moments(&from->sample, i, &both[i], &both[size + i]);
    }
    from->sample.mean = both;
    from->sample.variance = both + size;
    return FG_OK;
}

static fg_status sample_constant(fg_survey *survey, const fg_factor *factor,
                                 const fg_argument *argument, reservoir **made) {
    *made = FG_ZEROS(survey->arena, reservoir, 1);
    FG_TRY(survey->arena->status);
    (*made)->sample.size = argument->size;
    return offer(survey, *made, argument->numbers,
                 argument->source == FG_FROM_EACH ? factor->count : 1);
}

/* Nearby data */

/* The data that a factor explains: that of its first argument, or of a loss's target. */
static fg_status explained_by(fg_survey *survey, const fg_factor *factor, reservoir **data) {
    const fg_argument *argument = &factor->arguments[factor->type->role == FG_ROLE_LOSS];
    const note *noted = note_of(survey, argument);
    *data = noted ? noted->nearest : NULL;
    if (fg_is_constant(argument)) {
        return sample_constant(survey, factor, argument, data);
    }
    for (int i = 1; !*data && i < factor->argument_count && factor->arguments[i].channel == 0;
         i++) {
        noted = note_of(survey, &factor->arguments[i]);
        *data = noted ? noted->nearest : NULL;
    }
    return FG_OK;
}

/* Data passes from what a factor explains to the factor's other variables. */
static fg_status pass_data_on(fg_survey *survey, const fg_factor *factor) {
    reservoir *data = NULL;
    for (int i = 0; i < factor->argument_count; i++) {
        note *noted = note_of(survey, &factor->arguments[i]);
        if (noted && !noted->nearest && factor->arguments[i].domain != FG_DISCRETE) {
            FG_TRY(data ? FG_OK : explained_by(survey, factor, &data));
            noted->nearest = data;
        }
    }
    return FG_OK;
}

static fg_status link_to_data(fg_survey *survey) {
    survey->linked = true;
    for (size_t id = 0; id < fg_variable_slots(survey->graph); id++) {
        note *noted = &survey->notes[id];
        noted->nearest = noted->data.offered > 0 ? &noted->data : NULL;
    }
    const size_t slots = fg_factor_slots(survey->graph);
    for (int pass = 0; pass < REACH; pass++) {
        FG_TRY(fg_spend(survey->context, 30 * (double)slots));
        for (size_t i = 0; i < slots; i++) {
            const fg_factor *factor = fg_factor_at(survey->graph, pass % 2 ? i : slots - 1 - i);
            FG_TRY(has_bearing(factor) ? pass_data_on(survey, factor) : FG_OK);
        }
    }
    return FG_OK;
}

fg_status fg_survey_new(fg_context *context, const fg_graph *graph, fg_arena *arena,
                        fg_survey **survey) {
    fg_survey *made = FG_TAKE(arena, fg_survey, 1);
    note *notes = FG_ZEROS(arena, note, fg_variable_slots(graph));
    FG_TRY(arena->status);
    *made = (fg_survey){context, graph, arena, notes, fg_random_seeded(0), false};
    for (size_t id = 0; id < fg_factor_slots(graph); id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        if (has_bearing(factor)) {
            FG_TRY(fg_spend(context, 100 * (double)factor->argument_count));
            note_factor(made, factor);
        }
    }
    *survey = made;
    return fg_survey_observe(made, graph);
}

fg_use fg_survey_use(const fg_survey *survey, const fg_variable *variable) {
    return survey->notes[variable->id].use;
}

fg_interval fg_survey_support(const fg_survey *survey, const fg_variable *variable) {
    return survey->notes[variable->id].support;
}

fg_status fg_survey_sample(fg_survey *survey, const fg_factor *factor, const fg_argument *argument,
                           bool nearby, const fg_sample **sample) {
    note *noted = note_of(survey, argument);
    reservoir *from = NULL;
    if (noted) {
        FG_TRY(survey->linked ? FG_OK : link_to_data(survey));
        from = nearby ? noted->nearest : &noted->data;
    } else if (fg_is_constant(argument)) {
        FG_TRY(sample_constant(survey, factor, argument, &from));
    }
    return read_sample(survey, from, sample);
}

double fg_survey_set_variance(const fg_survey *survey, const fg_argument *argument) {
    const note *noted = note_of(survey, argument);
    return noted && noted->set_variance > 0 ? noted->set_variance : NAN;
}

/* The parameter that is the whole of a channel's first argument, or NULL. */
static const fg_variable *first_parameter(const fg_survey *survey, const fg_factor *factor,
                                          int channel) {
    const fg_argument *argument = fg_argument_of(factor, channel);
    const note *noted = argument ? note_of(survey, argument) : NULL;
    if (!noted || noted->use.argument != argument ||
        !fg_parameter_of(survey->graph, argument->reference.variable)) {
        return NULL;
    }
    const fg_variable *variable = fg_variable_at(survey->graph, argument->reference.variable);
    return variable->count == 1 && variable->rank < 3 ? variable : NULL;
}

fg_status fg_survey_first_layer(fg_survey *survey, const fg_variable *variable,
                                fg_first_layer *layer) {
    const fg_use use = fg_survey_use(survey, variable);
    *layer = (fg_first_layer){0};
    if (use.meaning != FG_AS_WEIGHT && use.meaning != FG_AS_BIAS) {
        return FG_OK;
    }
    const int inputs =
        use.argument->channel - (use.meaning == FG_AS_WEIGHT ? FG_WEIGHTS_AFTER : FG_BIASES_AFTER);
    const fg_variable *weights = first_parameter(survey, use.factor, inputs + FG_WEIGHTS_AFTER);
    const fg_variable *biases = first_parameter(survey, use.factor, inputs + FG_BIASES_AFTER);
    if (!weights || (variable != weights && variable != biases)) {
        return FG_OK;
    }
    const size_t width = fg_input_width(use.factor, inputs);
    double *both = FG_ZEROS(survey->arena, double, 2 * width);
    FG_TRY(survey->arena->status);
    fg_fill(width, 1, both + width);
    const fg_argument *input = fg_argument_of(use.factor, inputs);
    for (size_t column = 0; column < width; column += input++->size) {
        const fg_sample *sample;
        FG_TRY(fg_survey_sample(survey, use.factor, input, false, &sample));
        if (sample) {
            memcpy(both + column, sample->mean, input->size * sizeof *both);
            memcpy(both + width + column, sample->variance, input->size * sizeof *both);
        }
    }
    *layer = (fg_first_layer){weights,
                              biases,
                              fg_parameter_of(survey->graph, weights->id)->value,
                              biases && fg_parameter_of(survey->graph, biases->id)->value,
                              {.size = width, .mean = both, .variance = both + width}};
    return FG_OK;
}
