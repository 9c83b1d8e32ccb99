/* How a graph is stored, and the steps of an edit. Private to this folder.
 *
 * An edit works on a draft: a new root that shares everything with its base. A step that fails may
 * leave the draft half-changed, since the draft is then dropped. */
#ifndef FG_GRAPH_DRAFT_H
#define FG_GRAPH_DRAFT_H

#include "factord/attachment.h"
#include "graph/index.h"
#include "graph/revision.h"
#include "graph/users.h"

/* The values that a graph holds for one variable. It and its members are shared objects. */
typedef struct {
    fg_column data;       /* count x size */
    fg_column likelihood; /* count x states; an element has this or data, never both */
    const fg_parameter *parameter;
} fg_holdings;

struct fg_graph {
    fg_column variables;
    fg_column holdings; /* by variable; NULL until it has any */
    size_t variable_count;
    fg_index variable_names;

    fg_column factors;
    size_t factor_slots, factor_count;
    fg_index factor_names;
    fg_index declarations; /* by fg_hash_factor */
    fg_users users;
    fg_column followers;           /* a bit for each slot: see fg_next_follower */
    fg_index types;                /* how many factors have each type, keyed by its address */
    size_t by_role[FG_ROLE_COUNT]; /* how many factors have each role */

    const struct fg_stored_interface *interface; /* NULL unless it is an open model */
    const fg_attachment *attachments[FG_ATTACHMENT_KINDS];
    fg_graph_memo memo;
    _Atomic(void *) *structure; /* a shared object */
};

typedef struct {
    fg_context *context;
    fg_arena *arena; /* scratch */
    const fg_graph *base;
    fg_graph *graph;
    unsigned flags;
    bool changed;
    bool restructured;  /* some variable or factor was added, removed or changed */
    bool displaced;     /* some variable was replaced or removed */
    size_t last_number; /* in the name last given to a factor */
    fg_builder *names;  /* of the factors declared, or NULL */
} fg_draft;

/* revision.c */
fg_graph *fg_graph_branch(fg_context *context, const fg_graph *base);
void fg_drop_factors(fg_graph *graph); /* with their indices, but not their parameters */
const char *fg_factor_name_of(const void *graph, size_t id);

/* Takes over the reference, even on failure. */
fg_status fg_put_variable(fg_draft *draft, const fg_variable *variable);

/* memo.c */
void fg_disinherit(fg_graph *graph); /* of what inference found out about earlier revisions */
fg_status fg_renew_structure_memo(const fg_draft *draft); /* if it was restructured */

/* holdings.c */
const fg_holdings *fg_holdings_of(const fg_graph *graph, size_t id); /* empty if it has none */
fg_holdings *fg_holdings_to_change(fg_draft *draft, size_t id);      /* NULL if memory runs out */

/* Gives a variable the data and the parameter that a like one has in another graph. */
fg_status fg_share_holdings(fg_draft *draft, size_t id, const fg_holdings *other);

/* variable.c */
fg_status fg_declare_variable(fg_draft *draft, const fg_value *declaration);
fg_status fg_read_name(fg_error *error, const fg_value *declaration, const char **name);

/* removal.c */
fg_status fg_remove_variable(fg_draft *draft, const fg_value *name);

/* length.c */
fg_status fg_lengthen_variable(fg_draft *draft, const fg_variable *variable, size_t count,
                               const fg_value *start);
fg_status fg_crop_variable(fg_draft *draft, const fg_variable *variable, size_t first, size_t end);
fg_status fg_renumber_variable(fg_draft *draft, const fg_variable *variable, size_t id);

/* The variable as it was declared, which is the same however its length has changed since. */
const fg_variable *fg_variable_origin(const fg_variable *variable);

/* append.c and fold.c. A fold's `factors` are the caller's to declare. */
fg_status fg_append(fg_draft *draft, const fg_value *append);
fg_status fg_fold(fg_draft *draft, const fg_value *fold);

/* edit.c: a field that is absent (NULL) or an object keyed by name. */
fg_status fg_read_by_name(fg_error *error, const fg_value *record, const char *key,
                          const fg_value **field);

/* bind.c: a new factor, from a declaration whose own `name` is passed over. */
fg_status fg_bind_factor(fg_context *context, const fg_graph *graph, const char *name,
                         const fg_value *declaration, const fg_factor **factor);

/* factors.c */
fg_status fg_declare_factor(fg_draft *draft, const fg_value *declaration);
fg_status fg_remove_factor(fg_draft *draft, const fg_value *name);
fg_status fg_rebind_factor(fg_draft *draft, size_t id, const fg_factor *old);

/* Of the base's factors, those that are still there and are on a variable that was replaced. */
fg_status fg_rebind_users(fg_draft *draft, const fg_value *declaration);

/* slots.c */
size_t fg_factor_id(const fg_graph *graph, const char *name);                 /* or FG_NO_ID */
fg_status fg_put_factor(fg_draft *draft, size_t id, const fg_factor *factor); /* or NULL */

/* A factor that is declared alike, was there before this edit, and still is; or NULL. */
fg_status fg_find_twin(const fg_draft *draft, const fg_factor *factor, const fg_factor **twin);

/* The first slot from this one on whose factor has a reference that is `open_ended` or `from_end`,
 * or factor_slots. */
size_t fg_next_follower(const fg_graph *graph, size_t slot);

/* Once most slots or links are spent, so that a graph's size does not follow its history. */
fg_status fg_close_up_slots(fg_draft *draft);

/* data.c */
fg_status fg_clamp(fg_draft *draft, const fg_reference *reference, const fg_value *value,
                   bool may_overwrite);
fg_status fg_clamp_all(fg_draft *draft, const fg_value *data);
fg_status fg_unclamp(fg_draft *draft, const fg_reference *reference);

/* export.c: adds an export's `factors`, and any `data`, `parameters` and `optimiser_state`. */
fg_status fg_export_contents(fg_context *context, const fg_graph *graph, fg_builder *document);

/* parameter.c */
fg_status fg_attach_optimiser(fg_draft *draft, const fg_factor *optimiser, const fg_factor *former);
fg_status fg_detach_optimiser(fg_draft *draft, const fg_factor *optimiser);
fg_status fg_drop_parameter(fg_draft *draft, const fg_variable *variable);
fg_status fg_set_parameter(fg_draft *draft, const char *name, const fg_value *value);
fg_status fg_set_optimiser_state(fg_draft *draft, const char *name, const fg_value *state);

#endif
