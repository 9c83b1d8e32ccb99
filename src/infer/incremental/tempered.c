#include "infer/incremental/tempered.h"

#include "infer/incremental/statement.h"

static fg_status recall_tempered(fg_update *update, uint32_t id, fg_new_term *term) {
    FG_TRY(fg_recall_term(&update->mirror->tree, id, &update->arena, term));
    const fg_statement *stated = fg_statement_of(&term->term);
    if (term->term.node_count > 0 && stated->is_robust) {
        fg_statement *copy = fg_arena_copy(&update->arena, stated, term->term.bytes, 1);
        FG_TRY(update->arena.status);
        fg_temper_statement(copy, fg_width_of_term(term));
        term->term.numbers = copy;
    }
    return FG_OK;
}

fg_status fg_temper_tree(fg_update *update) {
    fg_mirror *mirror = update->mirror;
    const fg_numbering *put_in = &update->put_in, *dropped = &update->changes.dropped;
    fg_new_term *terms = FG_TAKE(&update->arena, fg_new_term, put_in->count);
    FG_TRY(update->arena.status);
    for (uint32_t i = 0; i < put_in->count; i++) {
        FG_TRY(recall_tempered(update, (uint32_t)put_in->keys[i], &terms[i]));
    }
    const fg_tree_edit edit = {.added = terms,
                               .added_count = put_in->count,
                               .dropped = dropped->keys,
                               .dropped_count = dropped->count,
                               .last = mirror->newest,
                               .last_count = mirror->newest_count};
    return fg_tree_update(update->context, &mirror->tempered, &edit);
}

/* The terms have the same scales in both, so but for the misfits they differ by their volumes. */
double fg_robust_log_z(const fg_mirror *mirror) {
    const fg_clique *first = fg_clique_at(&mirror->tree, FG_ROOT);
    const fg_clique *second = fg_clique_at(&mirror->tempered, FG_ROOT);
    return (first->log_z + second->log_z + (second->misfit - first->misfit) / 2) / 2;
}
