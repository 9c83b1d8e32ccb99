#include "infer/incremental/ledger.h"

#include "graph/difference.h"
#include "infer/incremental/words.h"

enum { WORK_PER_USE = 100, FEW_ROWS = 256, MOST_ITEMS = INT32_MAX };

#define DEAD UINT64_MAX /* in place of a row's slot and row */

fg_ledger fg_ledger_empty(void) {
    const fg_column words = {.kind = FG_OF_WORDS};
    return (fg_ledger){words, words, words, words, words, words, 0, 0, 0, 0, 0};
}

fg_ledger fg_ledger_share(const fg_ledger *ledger) {
    fg_ledger shared = *ledger;
    shared.site_of = fg_column_share(ledger->site_of);
    shared.sites = fg_column_share(ledger->sites);
    shared.uses = fg_column_share(ledger->uses);
    shared.rows = fg_column_share(ledger->rows);
    shared.last_rows = fg_column_share(ledger->last_rows);
    shared.idle = fg_column_share(ledger->idle);
    return shared;
}

void fg_ledger_release(fg_ledger *ledger) {
    fg_column_release(&ledger->site_of);
    fg_column_release(&ledger->sites);
    fg_column_release(&ledger->uses);
    fg_column_release(&ledger->rows);
    fg_column_release(&ledger->last_rows);
    fg_column_release(&ledger->idle);
}

/* First elements lie side by side, for the sake of graphs that have no arrays. */
static uint64_t index_of(fg_node element) {
    return element.element == 0 ? element.variable : fg_pair(element.variable + 1, element.element);
}

static fg_node element_in(uint64_t pair) {
    return (fg_node){fg_first_of(pair), fg_second_of(pair)};
}

uint32_t fg_site_of(const fg_ledger *ledger, fg_node element) {
    return (uint32_t)fg_word_at(&ledger->site_of, index_of(element)) - 1;
}

fg_node fg_element_at(const fg_ledger *ledger, uint32_t site) {
    return element_in(fg_word_at(&ledger->sites, 2 * (size_t)site));
}

/* A row's term is twice its number, and so is where its two words are. */
uint64_t fg_row_of(const fg_ledger *ledger, uint32_t term) {
    return fg_word_at(&ledger->rows, term);
}

fg_ledger_use fg_uses_of(const fg_ledger *ledger, uint32_t site) {
    return (fg_ledger_use){.link = (uint32_t)fg_word_at(&ledger->sites, 2 * (size_t)site + 1)};
}

bool fg_next_use(const fg_ledger *ledger, fg_ledger_use *use) {
    while (use->link > 0) {
        const uint64_t word = fg_word_at(&ledger->uses, use->link - 1);
        *use = (fg_ledger_use){fg_first_of(word), fg_second_of(word)};
        if (ledger->dead_count == 0 || fg_row_of(ledger, use->term) != DEAD) {
            return true;
        }
    }
    return false;
}

size_t fg_count_uses(const fg_ledger *ledger, uint32_t site, size_t most) {
    size_t count = 0;
    for (fg_ledger_use use = fg_uses_of(ledger, site); count < most && fg_next_use(ledger, &use);) {
        count++;
    }
    return count;
}

bool fg_find_idle(const fg_ledger *ledger, fg_node *element) {
    if (ledger->idle_count > 0) {
        *element = element_in(fg_word_at(&ledger->idle, ledger->idle_count - 1));
    }
    return ledger->idle_count > 0;
}

typedef struct {
    fg_context *context;
    fg_ledger *ledger;
    const fg_tree *tree;
    const fg_graph *earlier, *graph;
    fg_changes *changes;
    uint32_t old_site_count;
    size_t most_rows; /* that may change */
} advance;

static bool is_unknown(const advance *a, fg_node element) {
    return !fg_parameter_of(a->graph, element.variable) &&
           fg_has_gaps(a->graph, element.variable,
                       (fg_extent){element.element, (size_t)element.element + 1});
}

static bool is_idle(const advance *a, fg_node element) {
    const uint32_t site = fg_site_of(a->ledger, element);
    return (site == FG_NO_SITE || fg_count_uses(a->ledger, site, 1) == 0) && is_unknown(a, element);
}

/* An idle element leaves Z undefined, unless it is discrete. */
static fg_status note_if_idle(const advance *a, fg_node element) {
    FG_TRY(fg_spend(a->context, WORK_PER_USE));
    if (!is_idle(a, element)) {
        return FG_OK;
    }
    return fg_variable_at(a->graph, element.variable)->domain == FG_DISCRETE
               ? FG_DECLINED
               : fg_column_set(a->context, &a->ledger->idle, a->ledger->idle_count++,
                               fg_pair(element.variable, element.element));
}

static fg_status change_row(const advance *a, uint32_t term) {
    FG_TRY(fg_spend(a->context, WORK_PER_USE));
    FG_TRY(fg_enrol(&a->changes->rows, term, NULL));
    return a->changes->rows.count <= a->most_rows ? FG_OK : FG_DECLINED;
}

static fg_status change_site(const advance *a, uint32_t site) {
    if (fg_number_of(&a->changes->sites, site) != FG_UNNUMBERED) {
        return FG_OK;
    }
    FG_TRY(fg_enrol(&a->changes->sites, site, NULL));
    FG_TRY(fg_enrol(&a->changes->dropped, fg_own_term(site), NULL));
    for (fg_ledger_use use = fg_uses_of(a->ledger, site); fg_next_use(a->ledger, &use);) {
        FG_TRY(change_row(a, use.term));
    }
    return FG_OK;
}

/* An old site that is unknown, yet no node, was idle or was integrated out by its one row. */
static fg_status add_use(const advance *a, fg_node element, uint32_t term) {
    fg_context *context = a->context;
    fg_ledger *ledger = a->ledger;
    uint32_t site = fg_site_of(ledger, element);
    FG_TRY(ledger->use_count < MOST_ITEMS ? fg_spend(context, WORK_PER_USE) : FG_DECLINED);
    if (site == FG_NO_SITE) {
        site = ledger->site_count++;
        FG_TRY(fg_column_set(context, &ledger->site_of, index_of(element), site + 1));
        FG_TRY(fg_column_set(context, &ledger->sites, 2 * (size_t)site,
                             fg_pair(element.variable, element.element)));
    } else if (site < a->old_site_count && !fg_home_of_node(a->tree, site) &&
               is_unknown(a, element)) {
        FG_TRY(change_site(a, site));
    }
    FG_TRY(fg_column_set(context, &ledger->uses, ledger->use_count++,
                         fg_pair(term, fg_uses_of(ledger, site).link)));
    return fg_column_set(context, &ledger->sites, 2 * (size_t)site + 1, ledger->use_count);
}

static fg_status drop_use(const advance *a, fg_node element, uint32_t term) {
    (void)term;
    const uint32_t site = fg_site_of(a->ledger, element);
    FG_TRY(fg_spend(a->context, WORK_PER_USE));
    return fg_count_uses(a->ledger, site, 1) == 0 ? change_site(a, site) : FG_OK;
}

typedef fg_status use_step(const advance *a, fg_node element, uint32_t term);

static fg_status for_uses(const advance *a, const fg_factor *factor, size_t row, uint32_t term,
                          use_step *step) {
    for (const fg_argument *argument = factor->arguments;
         argument < factor->arguments + factor->argument_count; argument++) {
        const fg_reference *reference = &argument->reference;
        if (argument->source != FG_FROM_VARIABLE ||
            fg_parameter_of(a->graph, reference->variable)) {
            continue;
        }
        const size_t first = argument->by_state ? 0 : row;
        for (size_t i = first; i < (argument->by_state ? reference->count : row + 1); i++) {
            FG_TRY(
                step(a, (fg_node){reference->variable, (uint32_t)fg_element(reference, i)}, term));
        }
    }
    return FG_OK;
}

static fg_status add_rows(const advance *a, uint32_t slot, size_t first) {
    fg_context *context = a->context;
    fg_ledger *ledger = a->ledger;
    const fg_factor *factor = fg_factor_at(a->graph, slot);
    if (!factor || factor->type->role != FG_ROLE_DENSITY) {
        return FG_OK;
    }
    uint64_t link = fg_word_at(&ledger->last_rows, slot);
    for (size_t row = first; row < factor->count; row++) {
        const uint32_t term = 2 * ledger->row_count++;
        FG_TRY(ledger->row_count < MOST_ITEMS ? change_row(a, term) : FG_DECLINED);
        FG_TRY(fg_column_set(context, &ledger->rows, term, fg_pair(slot, (uint32_t)row)));
        FG_TRY(fg_column_set(context, &ledger->rows, term + 1, link));
        FG_TRY(for_uses(a, factor, row, term, add_use));
        link = term + 1;
    }
    return fg_column_set(context, &ledger->last_rows, slot, link);
}

static fg_status drop_rows(const advance *a, uint32_t slot) {
    fg_ledger *ledger = a->ledger;
    for (uint64_t link = fg_word_at(&ledger->last_rows, slot); link > 0;
         link = fg_word_at(&ledger->rows, link)) {
        const uint32_t term = (uint32_t)link - 1;
        const size_t row = fg_second_of(fg_row_of(ledger, term));
        FG_TRY(++ledger->dead_count <= ledger->row_count / 2 + FEW_ROWS ? FG_OK : FG_DECLINED);
        FG_TRY(fg_column_set(a->context, &ledger->rows, term, DEAD));
        FG_TRY(fg_enrol(&a->changes->dropped, term, NULL));
        FG_TRY(for_uses(a, fg_factor_at(a->earlier, slot), row, term, drop_use));
    }
    return fg_column_set(a->context, &ledger->last_rows, slot, 0);
}

static bool extends(const advance *a, size_t slot) {
    const fg_factor *was = fg_factor_at(a->earlier, slot);
    const fg_factor *is = fg_factor_at(a->graph, slot);
    return was && is && fg_factor_extends(was, is);
}

/* All rows are dropped before any is added, so that no row that has changed is dead. */
static fg_status compare_factors(const advance *a) {
    const size_t slots = a->earlier ? fg_factor_slots(a->earlier) : 0;
    const size_t first = slots > 0 ? fg_next_changed_factor(a->earlier, a->graph, 0) : 0;
    for (size_t slot = first; slot < slots;
         slot = fg_next_changed_factor(a->earlier, a->graph, slot + 1)) {
        FG_TRY(extends(a, slot) ? FG_OK : drop_rows(a, (uint32_t)slot));
    }
    for (size_t slot = first; slot < slots;
         slot = fg_next_changed_factor(a->earlier, a->graph, slot + 1)) {
        FG_TRY(add_rows(a, (uint32_t)slot,
                        extends(a, slot) ? fg_factor_at(a->earlier, slot)->count : 0));
    }
    for (size_t slot = slots; slot < fg_factor_slots(a->graph); slot++) {
        FG_TRY(add_rows(a, (uint32_t)slot, 0));
    }
    return FG_OK;
}

static fg_status note_new_elements(const advance *a, uint32_t id, size_t first) {
    const fg_parameter *parameter = fg_parameter_of(a->graph, id);
    if (parameter) {
        return parameter->seen ? FG_OK : FG_DECLINED; /* its default start follows all the data */
    }
    for (size_t element = first; element < fg_variable_at(a->graph, id)->count; element++) {
        FG_TRY(note_if_idle(a, (fg_node){id, (uint32_t)element}));
    }
    return FG_OK;
}

static fg_status compare_elements(const advance *a, uint32_t id) {
    const size_t count = fg_variable_at(a->earlier, id)->count;
    for (size_t element = 0;
         (element = fg_next_changed_element(a->earlier, a->graph, id, element)) < count;
         element++) {
        const fg_node changed = {id, (uint32_t)element};
        const uint32_t site = fg_site_of(a->ledger, changed);
        FG_TRY(fg_parameter_of(a->graph, id) ? FG_DECLINED
               : site == FG_NO_SITE          ? note_if_idle(a, changed)
                                             : change_site(a, site));
    }
    return note_new_elements(a, id, count);
}

static fg_status check_variable(const advance *a, uint32_t id) {
    return fg_variable_extends(fg_variable_at(a->earlier, id), fg_variable_at(a->graph, id)) &&
                   fg_parameter_of(a->earlier, id) == fg_parameter_of(a->graph, id)
               ? FG_OK
               : FG_DECLINED;
}

static fg_status for_changed_variables(const advance *a,
                                       fg_status (*step)(const advance *a, uint32_t id)) {
    const size_t count = a->earlier ? fg_variable_slots(a->earlier) : 0;
    for (size_t id = 0;
         id < count && (id = fg_next_changed_variable(a->earlier, a->graph, id)) < count; id++) {
        FG_TRY(step(a, (uint32_t)id));
    }
    return FG_OK;
}

/* The stack may hold elements that have ceased to be idle, but never on top. */
static fg_status settle_idle(const advance *a, size_t first_new_variable) {
    for (size_t id = first_new_variable; id < fg_variable_slots(a->graph); id++) {
        FG_TRY(note_new_elements(a, (uint32_t)id, 0));
    }
    for (uint32_t i = 0; i < a->changes->sites.count; i++) {
        FG_TRY(note_if_idle(a, fg_element_at(a->ledger, (uint32_t)a->changes->sites.keys[i])));
    }
    fg_node element;
    while (fg_find_idle(a->ledger, &element) && !is_idle(a, element)) {
        FG_TRY(fg_spend(a->context, WORK_PER_USE));
        a->ledger->idle_count--;
    }
    return FG_OK;
}

fg_status fg_ledger_advance(fg_context *context, fg_ledger *ledger, const fg_tree *tree,
                            const fg_graph *earlier, const fg_graph *graph, fg_changes *changes) {
    const size_t variables = earlier ? fg_variable_slots(earlier) : 0;
    if (fg_count_role(graph, FG_ROLE_RELAY) > 0 || fg_variable_slots(graph) < variables) {
        return FG_DECLINED;
    }
    const advance a = {context,
                       ledger,
                       tree,
                       earlier,
                       graph,
                       changes,
                       ledger->site_count,
                       earlier ? ledger->row_count / 2 + FEW_ROWS : SIZE_MAX};
    FG_TRY(for_changed_variables(&a, check_variable));
    FG_TRY(compare_factors(&a));
    FG_TRY(for_changed_variables(&a, compare_elements));
    return settle_idle(&a, variables);
}
