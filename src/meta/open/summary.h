/* What a part leaves for the later ones, when free energy is split by part (by_part.c). Private to
 * this folder.
 *
 * A summary is the window's belief about its boundary, wherever a table or a Gaussian says all of
 * that. Elsewhere it is the window's very contents, until those grow long and give way to a belief
 * for each element. So the time is in proportion to the number of parts, where those meet in
 * discrete or real variables, or in poses. */
#ifndef FG_META_SUMMARY_H
#define FG_META_SUMMARY_H

#include "factord/open.h"
#include "meta/open/window.h"

typedef struct fg_summary {
    fg_contents contents;
    double worth;          /* a cross-entropy; and, if the contents have parts, their free energy */
    fg_boundary_law joint; /* if it has elements, its cross-entropy is still to be added */
    uint32_t made_by, used_by;
    const struct fg_summary *heir; /* see fg_pass_on */
    struct fg_summary *older;
} fg_summary;

typedef struct {
    fg_context *context;
    fg_arena *arena;
    fg_division division;
    const fg_belief *posterior; /* for each of its `joints` */
    bool exact;
    fg_part_share *shares; /* their `free_energy` is summed up here, with no losses */
    uint32_t last;
    fg_summary *newest;
} fg_split_pass;

/* One part's turn. */
typedef struct {
    uint32_t part;
    fg_arena scratch;
    fg_contents contents;
    fg_summary **used;
    size_t used_count, used_capacity;
    fg_part_window window;
    fg_answer answer;
} fg_part_turn;

/* Of an element that several parts touch. */
fg_boundary_law fg_posterior_law(const fg_split_pass *self, const fg_reference *element);

/* Whether a Gaussian or a table on the element can be a factor beside its data. */
bool fg_can_be_stated(const fg_split_pass *self, const fg_reference *element);

/* Leaves the summaries of a window that has been solved. */
fg_status fg_summarise(fg_split_pass *self, fg_part_turn *at);

/* A part whose window has no free energy has its energy alone, and passes its entropy on. The
 * summaries that it used are then paid for by the part that uses its own. */
fg_status fg_pass_on(fg_split_pass *self, fg_part_turn *at);

#endif
