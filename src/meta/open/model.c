/* Building a model from its description, operands first. Recursion follows the document's nesting.
 */

#include "base/memory.h"
#include "graph/open/operations.h"
#include "meta/open/marginalise.h"

enum { MOST_OPERANDS = 100000 };

/* One record of the description, with its operands built. */
typedef struct {
    fg_context *context;
    const fg_value *record;
    const struct operation *operation;
    fg_arena *scratch;
    const fg_part *operands;
    size_t count;
} application;

typedef enum { OF_VARIABLE, OF_MODEL, OF_MODELS } operand_kind;

typedef struct operation {
    const char *const *fields; /* the first is its name, and holds its operands */
    operand_kind takes;
    fg_status (*apply)(const application *to, fg_part *result);
    size_t inputs, outputs; /* of a bare wire */
} operation;

static fg_status compose(const application *to, fg_part *result) {
    static const char *const ways[] = {"position", "name", NULL};
    int by_name = 0;
    FG_TRY(fg_read_choice(&to->context->error, to->record, "by", ways, &by_name));
    return fg_join_models(to->context, to->operands, to->count,
                          by_name ? FG_BY_NAME : FG_BY_POSITION, fg_given(to->record, "share"),
                          to->scratch, &result->graph);
}

static fg_status tensor(const application *to, fg_part *result) {
    return fg_join_models(to->context, to->operands, to->count, FG_SIDE_BY_SIDE,
                          fg_given(to->record, "share"), to->scratch, &result->graph);
}

static fg_status repeat(const application *to, fg_part *result) {
    fg_error *error = &to->context->error;
    size_t times = 1;
    size_t carried = FG_CARRY_ALL;
    FG_TRY(fg_require(error, to->record, "times"));
    FG_TRY(fg_read_count(error, to->record, "times", 1, SIZE_MAX, &times));
    FG_TRY(fg_read_count(error, to->record, "carry", 0, FG_MAX_COUNT, &carried));
    return fg_repeat(to->context, to->operands, times, carried, fg_given(to->record, "share"),
                     to->scratch, &result->graph);
}

static fg_status name_part(const application *to, fg_part *result) {
    FG_TRY(fg_require(&to->context->error, to->record, "name"));
    FG_TRY(fg_read_text(&to->context->error, to->record, "name", &result->label));
    return fg_qualify(to->context, &(fg_part){to->operands->graph, result->label}, to->scratch,
                      &result->graph);
}

static fg_status reveal(const application *to, fg_part *result) {
    FG_TRY(fg_require(&to->context->error, to->record, "variables"));
    return fg_reveal(to->context, to->operands->graph, fg_field(to->record, "variables"),
                     to->scratch, &result->graph);
}

static fg_status permute(const application *to, fg_part *result) {
    return fg_permute(to->context, to->operands->graph, to->record, to->scratch, &result->graph);
}

static fg_status marginalise(const application *to, fg_part *result) {
    return fg_marginalise(to->context, to->operands->graph, to->scratch, &result->graph);
}

static fg_status bare_wire(const application *to, fg_part *result) {
    const operation *wire = to->operation;
    return fg_in_field(&to->context->error, wire->fields[0],
                       fg_spider(to->context, fg_field(to->record, wire->fields[0]), wire->inputs,
                                 wire->outputs, to->scratch, &result->graph));
}

#define FIELDS(...) ((const char *const[]){__VA_ARGS__, NULL})
static const operation operations[] = {
    {FIELDS("compose", "by", "share"), OF_MODELS, .apply = compose},
    {FIELDS("tensor", "share"), OF_MODELS, .apply = tensor},
    {FIELDS("repeat", "times", "carry", "share"), OF_MODEL, .apply = repeat},
    {FIELDS("part", "name"), OF_MODEL, .apply = name_part},
    {FIELDS("reveal", "variables"), OF_MODEL, .apply = reveal},
    {FIELDS("permute", "inputs", "outputs"), OF_MODEL, .apply = permute},
    {FIELDS("marginalise"), OF_MODEL, .apply = marginalise},
    {FIELDS("identity"), OF_VARIABLE, bare_wire, 1, 1},
    {FIELDS("copy"), OF_VARIABLE, bare_wire, 1, 2},
    {FIELDS("cup"), OF_VARIABLE, bare_wire, 0, 2},
    {FIELDS("cap"), OF_VARIABLE, bare_wire, 2, 0},
};

static fg_status find_operation(fg_error *error, const fg_value *model, const operation **found) {
    const char *names[FG_LENGTH(operations) + 1] = {0};
    for (size_t i = 0; i < FG_LENGTH(operations); i++) {
        names[i] = operations[i].fields[0];
        if (fg_field(model, names[i])) {
            *found = &operations[i];
            return fg_check_fields(error, model, operations[i].fields);
        }
    }
    return FG_FAIL(error, FG_INVALID, "a model is a graph's name, or an object with one of: %s",
                   fg_list_words(names).text);
}

static fg_status build(fg_context *context, const fg_value *model, const fg_library *library,
                       fg_part *result);

/* Counts in to->count the operands that it has built, which the caller releases. */
static fg_status build_operands(application *to, const fg_library *library) {
    fg_error *error = &to->context->error;
    const fg_value *given = fg_field(to->record, to->operation->fields[0]);
    const bool listed = to->operation->takes == OF_MODELS && given->kind == FG_LIST;
    const size_t count = listed ? given->length : to->operation->takes != OF_VARIABLE;
    if (listed && (count == 0 || count > MOST_OPERANDS)) {
        return FG_FAIL(error, FG_INVALID, "expected a list of 1 to %d models", MOST_OPERANDS);
    }
    fg_part *operands = FG_TAKE(to->scratch, fg_part, count);
    FG_TRY(to->scratch->status);
    to->operands = operands;
    for (; to->count < count; to->count++) {
        const fg_status status = build(to->context, listed ? &given->items[to->count] : given,
                                       library, &operands[to->count]);
        FG_TRY(listed ? fg_in_item(error, to->count, status) : status);
    }
    return FG_OK;
}

static fg_status build(fg_context *context, const fg_value *model, const fg_library *library,
                       fg_part *result) {
    FG_TRY(fg_spend(context, 1000));
    if (model->kind == FG_TEXT) {
        result->label = model->text;
        return library->find(library->user, context, model->text, &result->graph);
    }
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    application to = {.context = context, .record = model, .scratch = &scratch};
    FG_TRY(find_operation(&context->error, model, &to.operation));
    const char *name = to.operation->fields[0];
    fg_status status = fg_in_field(&context->error, name, build_operands(&to, library));
    if (status == FG_OK) {
        result->label = to.count == 1 ? to.operands->label : name;
        status = to.operation->apply(&to, result);
    }
    for (size_t i = 0; i < to.count; i++) {
        fg_graph_release(to.operands[i].graph);
    }
    fg_arena_free(&scratch);
    return status;
}

fg_status fg_model_build(fg_context *context, const fg_value *model, const fg_library *library,
                         const fg_graph **graph) {
    fg_part result;
    FG_TRY(build(context, model, library, &result));
    *graph = result.graph;
    return FG_OK;
}
