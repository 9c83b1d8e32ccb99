/* Factors, and the interface that a factor type implements.
 *
 * A type declares its channels; parsing, reference checks, export and the type's reference entry
 * follow from that. It then says what it is in one of the forms (form.h) and carries derivatives of
 * that form back to its channels. It never names a solver. */
#ifndef FG_GRAPH_FACTOR_H
#define FG_GRAPH_FACTOR_H

#include "base/random.h"
#include "factord/graph.h"
#include "graph/conjugacy.h"
#include "graph/form.h"
#include "math/formula/formula.h"

/* Of one factor. They fit the fields of fg_argument. */
enum { FG_MAX_CHANNELS = 24, FG_MAX_ARGUMENTS = 1 << 23, FG_MAX_INPUTS = 4096 };

typedef enum { FG_EMITTING, FG_ABSORBING, FG_BIDIRECTIONAL } fg_direction;

typedef enum {
    FG_TAKES_VARIABLE, /* a reference */
    FG_TAKES_NUMBERS,  /* a reference, a constant, {"each"} or {"formula"} */
    FG_TAKES_WORD,     /* one of the channel's words */
    FG_TAKES_DOCUMENT, /* anything: the factor's `document`. A type has at most one of these */
} fg_takes;

enum {
    FG_CHANNEL_REQUIRED = 1,
    FG_CHANNEL_LIST = 2,      /* any number of arguments; a lone item is a list of one */
    FG_CHANNEL_PAIRED = 4,    /* one argument for each of the list channel before it */
    FG_CHANNEL_BY_STATE = 8,  /* may be {"by_state": X} */
    FG_CHANNEL_INFINITE = 16, /* a constant may hold minus infinity, or null, which stands for it */
    FG_CHANNEL_OR_FORMULA = 32,  /* a channel of words also takes a formula */
    FG_CHANNEL_COUNTS = 64,      /* holds whole numbers, so no solver may take it as continuous */
    FG_CHANNEL_SUBTRACTED = 128, /* matters only as taken away from the channel before it */
    FG_CHANNEL_CONCAVE = 256,    /* the log density is concave in all such channels together */
};

typedef struct {
    const char *name;
    fg_takes takes;
    fg_direction direction; /* of the edge, where a variable is attached */
    unsigned flags;
    const char *about;
    const char *const *words; /* ending with NULL */
} fg_channel;

/* One message that the factor can send, as space-separated channel names. The channels that it does
 * not name are integrated out. */
typedef struct {
    const char *solves;
    const char *given; /* these must be constants, data or parameters */
} fg_polarity;

typedef enum {
    FG_FROM_CONSTANT,
    FG_FROM_EACH,
    FG_FROM_VARIABLE,
    FG_FROM_FORMULA,
    FG_FROM_WORD
} fg_source;

/* What is plugged into a channel. A graph may have millions, hence the narrow fields. */
typedef struct {
    unsigned channel : 5;
    fg_source source : 3;
    fg_domain domain : 3; /* variable; FG_REAL for constants */
    bool in_list : 1;     /* its channel was given a list, and not a lone item */
    bool by_state : 1;    /* the first axis is the switch's state; a variable is then taken whole */
    bool in_formula : 1;  /* it is read by a formula, and is not itself in the channel */
    unsigned word : 6;    /* word: its place among the channel's */
    unsigned rank : 7;    /* of what one factor of the plate sees; 0 for a discrete variable */
    uint64_t first_input : 24, input_count : 13; /* formula: the arguments that it reads */
    const size_t *shape;
    size_t size;
    fg_reference reference;    /* variable */
    size_t states;             /* variable, if it is discrete */
    union {                    /* by source */
        const double *numbers; /* constant: size; each: the factor's count x size */
        const fg_formula *formula;
        const char *subscript; /* variable: what follows its name; NULL for {"var", "index"} */
    };
} fg_argument;

static inline bool fg_is_constant(const fg_argument *argument) {
    return argument->source == FG_FROM_CONSTANT || argument->source == FG_FROM_EACH;
}

static inline fg_rows fg_constant_rows(const fg_argument *constant) {
    return (fg_rows){constant->numbers, constant->source == FG_FROM_EACH ? constant->size : 0};
}

typedef struct fg_factor_type fg_factor_type;

/* A plate of `count` factors. An immutable shared object (base/memory.h). */
typedef struct fg_factor {
    const fg_factor_type *type;
    const char *name;
    size_t count;
    size_t folded; /* rows before those, which are gone; its slices still count them */
    const fg_argument *arguments; /* in the order of their channels; then formulas' inputs */
    int argument_count;
    const fg_value *document;       /* or NULL; a data factor's lives with the graph's data */
    const void *prepared;           /* by the type, or NULL */
    const struct fg_factor *origin; /* NULL, or the factor that it was resized from (resize.h) */
} fg_factor;

/* The factor as it was bound, which is the same however it has been resized since. */
static inline const fg_factor *fg_factor_origin(const fg_factor *factor) {
    return factor->origin ? factor->origin : factor;
}

/* The first argument of a channel, or NULL; the channel's others follow it. */
const fg_argument *fg_argument_of(const fg_factor *factor, int channel);
const fg_argument *fg_argument_named(const fg_factor *factor, const char *channel);
int fg_arguments_in(const fg_factor *factor, int channel);

/* The place of the type's channel with this name, or -1. */
int fg_channel_named(const fg_factor_type *type, const char *name);

/* Refuses a factor for what one channel holds. The text reads on from the channel's name. */
fg_status fg_refuse_channel(fg_error *error, const fg_factor *factor, int channel,
                            const char *format, ...) __attribute__((format(printf, 4, 5)));

/* An argument's values over the plate, for one inference. */
typedef struct {
    fg_rows values;   /* NaN where unknown; a discrete variable's state is a number */
    bool known;       /* no NaN in any row */
    fg_sums gradient; /* dF/d values, shared or not as they are; data is NULL if it is not wanted */
} fg_operand;

typedef struct {
    const fg_factor *factor;
    size_t count;         /* rows */
    fg_operand *operands; /* one for each argument */
} fg_batch;

typedef enum {
    FG_ROLE_DENSITY,
    FG_ROLE_DATA,  /* channels: of, value */
    FG_ROLE_RELAY, /* channel: over */
    FG_ROLE_LOSS,
    FG_ROLE_OPTIMISER, /* channels: of, init, and the rule's */
    FG_ROLE_INVERSE,   /* proposes values for a variable; no term of Z */
    FG_ROLE_COUNT,
} fg_role;

typedef struct {
    double low, high;
    bool moves; /* with the factor's other arguments */
} fg_support;

struct fg_factor_type {
    const char *name;
    const char *about;
    fg_role role;
    const fg_channel *channels;    /* ending with one that has no name */
    const fg_polarity *polarities; /* ending with one that solves NULL */

    /* Refuses arguments whose types, shapes or constants do not fit, as the factor is added. */
    fg_status (*check)(fg_context *context, const fg_factor *factor);

    /* Optional, after `check`: works out once, in the factor's own arena, what `lower` would each
     * time. */
    fg_status (*prepare)(fg_context *context, const fg_factor *factor, fg_arena *own,
                         const void **prepared);

    /* Gives the form that the factor has with these operands known, or leaves it FG_FORM_NONE.
     * Refuses values that arrive through variables and would have failed `check` as constants. The
     * form borrows from the batch and the arena. */
    fg_status (*lower)(fg_context *context, const fg_batch *batch, fg_arena *arena, fg_form *form);

    /* Optional: the same form without its copy of each row's numbers, or FG_DECLINED. It has a
     * stream in place of its table, or negated ports. */
    fg_status (*stream)(fg_context *context, const fg_batch *batch, fg_arena *arena, fg_form *form);

    /* Optional, where `lower` makes a port of what is missing from the first argument: a table with
     * no ports and that integrated out, or FG_FORM_NONE. All other operands are known. */
    fg_status (*integrate)(fg_context *context, const fg_batch *batch, fg_arena *arena,
                           fg_form *form);

    /* Adds to each wanted gradient what follows from the form's adjoints. The values that enter as
     * ports are seen to by the caller. */
    fg_status (*pull_back)(fg_context *context, const fg_batch *batch, const fg_form *form,
                           fg_arena *arena);

    /* For a table form with an integrated argument: that argument's moments in one row, given the
     * form's counts. */
    fg_status (*predict)(fg_context *context, const fg_batch *batch, const fg_form *form,
                         size_t row, fg_arena *arena, double *mean, double *cov);

    /* Optional, for the same if the form has no ports: a draw of that argument. */
    void (*draw)(const fg_batch *batch, const fg_form *form, size_t row, fg_random *random,
                 double *value);

    /* Optional, for the same: the bounds of one of that argument's numbers. */
    fg_support (*support)(const fg_batch *batch, size_t row, size_t component);

    /* Optional: which exponential family the factor is. */
    fg_conjugacy (*conjugacy)(const fg_factor *factor);
};

/* The catalogue, ending with NULL. It is defined with the types. */
extern const fg_factor_type *const fg_factor_types[];

#endif
