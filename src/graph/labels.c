/* The labels of a variable's states. Variables that are declared one after another often have the
 * same, and then share them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "graph/variable.h"

typedef struct {
    const char *label;
    size_t state;
} labelled_state;

/* Behind it lie the list's items, and then their texts. */
typedef struct {
    fg_value list; /* first, so that a pointer to it is one to the shared object */
    bool numeric;  /* some label reads as a number */
    labelled_state sorted[];
} label_set;

static int compare_labels(const void *a, const void *b) {
    return strcmp(((const labelled_state *)a)->label, ((const labelled_state *)b)->label);
}

ptrdiff_t fg_state_labelled(const fg_variable *variable, const char *label) {
    if (!variable->labels) {
        return -1;
    }
    const labelled_state sought = {.label = label};
    const labelled_state *found = bsearch(&sought, ((const label_set *)variable->labels)->sorted,
                                          variable->states, sizeof sought, compare_labels);
    return found ? (ptrdiff_t)found->state : -1;
}

const char *fg_misplaced_label(const fg_variable *one, const fg_variable *other) {
    for (size_t state = 0; one->labels && one->labels != other->labels && state < one->states;
         state++) {
        const char *label = one->labels->items[state].text;
        const ptrdiff_t place = fg_state_labelled(other, label);
        if (place >= 0 && (size_t)place != state) {
            return label;
        }
    }
    return NULL;
}

bool fg_has_numeric_labels(const fg_variable *variable) {
    return variable->labels && ((const label_set *)variable->labels)->numeric;
}

static bool reads_as_number(const char *label) {
    char *end;
    return isfinite(strtod(label, &end)) && end != label && *end == '\0';
}

static void fill(label_set *set, const fg_value *list) {
    fg_value *items = (fg_value *)(set->sorted + list->length);
    char *text = (char *)(items + list->length);
    for (size_t state = 0; state < list->length; state++) {
        items[state] = fg_text(text);
        set->sorted[state] = (labelled_state){text, state};
        text = stpcpy(text, list->items[state].text) + 1;
        set->numeric = set->numeric || reads_as_number(items[state].text);
    }
    set->list = fg_list(items, list->length);
    qsort(set->sorted, list->length, sizeof *set->sorted, compare_labels);
}

fg_status fg_read_labels(fg_context *context, const char *variable, const fg_value *list,
                         const fg_value *likely, const fg_value **labels) {
    fg_error *error = &context->error;
    FG_TRY(fg_spend(context, 100 * (double)list->length));
    if (likely && fg_value_equal(list, likely)) {
        *labels = fg_retain(likely);
        return FG_OK;
    }
    size_t room = list->length * (sizeof(labelled_state) + sizeof(fg_value));
    for (size_t state = 0; state < list->length; state++) {
        if (list->items[state].kind != FG_TEXT) {
            return fg_in_item(error, state, FG_FAIL(error, FG_INVALID, "a label must be text"));
        }
        room += strlen(list->items[state].text) + 1;
    }
    label_set *set = fg_shared_with_room(context, sizeof *set, room, NULL);
    if (!set) {
        return error->status;
    }
    fill(set, list);
    for (size_t i = 1; i < list->length; i++) {
        if (compare_labels(&set->sorted[i - 1], &set->sorted[i]) == 0) {
            fg_error_set(error, FG_INVALID, "\"%s\" has the label \"%.80s\" twice", variable,
                         set->sorted[i].label);
            fg_release(set);
            return FG_INVALID;
        }
    }
    *labels = &set->list;
    return FG_OK;
}
