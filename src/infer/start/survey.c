#include "infer/start/survey.h"

#include <math.h>
#include <string.h>

#include "factors/perceptron.h"
#include "factors/types.h"
#include "math/dense.h"

enum { REACH = 4 }; /* passes over the factors in search of nearby data */

typedef struct {
    fg_use use;
    fg_reservoir data;
    fg_reservoir *nearest;
    double set_variance; /* 0: no factor gives it noise; NaN: some of that is not constant */
    fg_interval support;
} note;

struct fg_survey {
    fg_context *context;
    const fg_graph *graph;
    fg_arena *arena;
    note *notes; /* by variable */
    fg_sampler sampler;
    bool linked; /* `nearest` has been found */
};

/* Uses */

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
            narrow(&noted->support, fg_support_of(factor, use.argument));
        }
        if (child && (use.meaning == FG_AS_VARIANCE || use.meaning == FG_AS_PRECISION)) {
            note_noise(child, &use);
        }
    }
}

static bool has_bearing(const fg_factor *factor) {
    return factor && factor->count > 0 && factor->argument_count > 0 &&
           factor->type->role != FG_ROLE_DATA && factor->type->role != FG_ROLE_OPTIMISER;
}

/* Samples */

fg_status fg_survey_observe(fg_survey *survey, const fg_graph *revision) {
    fg_arena scratch;
    fg_arena_init(&scratch, survey->context);
    fg_status status = FG_OK;
    for (size_t id = 0; id < fg_variable_slots(survey->graph) && status == FG_OK; id++) {
        const fg_variable *variable = fg_variable_at(survey->graph, id);
        if (variable->domain != FG_DISCRETE && fg_has_data(revision, id)) {
            status = fg_offer_data(&survey->sampler, revision, variable, &scratch,
                                   &survey->notes[id].data);
        }
    }
    fg_arena_free(&scratch);
    return status;
}

static fg_status sample_constant(fg_survey *survey, const fg_factor *factor,
                                 const fg_argument *argument, fg_reservoir **made) {
    *made = FG_ZEROS(survey->arena, fg_reservoir, 1);
    FG_TRY(survey->arena->status);
    return fg_offer_rows(&survey->sampler, argument->numbers,
                         argument->source == FG_FROM_EACH ? factor->count : 1, argument->size,
                         *made);
}

/* Nearby data */

/* The data that a factor explains: that of its first argument, or of a loss's target. */
static fg_status explained_by(fg_survey *survey, const fg_factor *factor, fg_reservoir **data) {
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
    fg_reservoir *data = NULL;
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
    *made = (fg_survey){context, graph, arena, notes, {context, arena, fg_random_seeded(0)}, false};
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
    fg_reservoir *from = NULL;
    if (noted) {
        FG_TRY(survey->linked ? FG_OK : link_to_data(survey));
        from = nearby ? noted->nearest : &noted->data;
    } else if (fg_is_constant(argument)) {
        FG_TRY(sample_constant(survey, factor, argument, &from));
    }
    return fg_read_reservoir(&survey->sampler, from, sample);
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
