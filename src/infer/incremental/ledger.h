/* The ledger names what a tree holds, and works out which of it an edit has changed.
 *
 * A site is an element that some row reads, known or not; an unknown one is the tree's node of that
 * number. Each row of a density is a term, and each site may have one more of its own. A site lists
 * the rows that read it. All of it is in columns, and so is shared in constant time. */
#ifndef FG_INFER_INCREMENTAL_LEDGER_H
#define FG_INFER_INCREMENTAL_LEDGER_H

#include "infer/incremental/tree.h"

#define FG_NO_SITE UINT32_MAX

/* Links are a number plus one, so that zero ends a list. */
typedef struct {
    fg_column site_of; /* by element, sparsely: a link */
    fg_column sites;   /* two words: its variable and element; a link to its newest use */
    fg_column uses;    /* its term, and a link to the site's use before it */
    fg_column rows;    /* two words: its factor's slot and row; a link to the factor's row before */
    fg_column last_rows; /* by slot: a link */
    fg_column idle;      /* a stack of the elements that were unknown while no row read them */
    uint32_t site_count, use_count, row_count, idle_count;
    uint32_t dead_count; /* rows of factors that are gone */
} fg_ledger;

fg_ledger fg_ledger_empty(void);
fg_ledger fg_ledger_share(const fg_ledger *ledger);
void fg_ledger_release(fg_ledger *ledger);

static inline uint32_t fg_own_term(uint32_t site) {
    return 2 * site + 1;
}

static inline bool fg_is_own_term(uint32_t term) {
    return term % 2 == 1;
}

uint32_t fg_site_of(const fg_ledger *ledger, fg_node element); /* or FG_NO_SITE */
fg_node fg_element_at(const fg_ledger *ledger, uint32_t site);

/* The slot of the term's factor and its row there, as a pair (words.h). */
uint64_t fg_row_of(const fg_ledger *ledger, uint32_t term);

/* for (fg_ledger_use use = fg_uses_of(ledger, site); fg_next_use(ledger, &use);) visits each
 * use.term. */
typedef struct {
    uint32_t term, link;
} fg_ledger_use;
fg_ledger_use fg_uses_of(const fg_ledger *ledger, uint32_t site);
bool fg_next_use(const fg_ledger *ledger, fg_ledger_use *use);

/* Counts no further than `most`. */
size_t fg_count_uses(const fg_ledger *ledger, uint32_t site, size_t most);

/* Whether some element is unknown while no row reads it, and if so one such. */
bool fg_find_idle(const fg_ledger *ledger, fg_node *element);

typedef struct {
    fg_numbering rows;    /* terms that are new, or that read a site that has changed */
    fg_numbering sites;   /* that have changed */
    fg_numbering dropped; /* terms of the factors that are gone, and those sites' own */
} fg_changes;

/* Brings the ledger from the revision `earlier`, whose tree is given, to `graph`. With NULL for
 * that revision, all is new. Declines what no tree holds, and a change to most of the graph or to a
 * parameter. After a failure the ledger is only fit to be released. */
fg_status fg_ledger_advance(fg_context *context, fg_ledger *ledger, const fg_tree *tree,
                            const fg_graph *earlier, const fg_graph *graph, fg_changes *changes);

#endif
