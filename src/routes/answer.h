/* From the engine's results to a reply's fields. Nothing is copied, and a failure to allocate shows
 * in the status of the record's arena. */
#ifndef ROUTES_ANSWER_H
#define ROUTES_ANSWER_H

#include "routes/question.h"

/* Adds `revision` to the call's fields. */
void answer_put_revision(call *self);

/* Adds a graph's name, revision and size, which is 0 once it is deleted. */
void answer_put_heading(fg_builder *record, const char *name, const revision *state);

/* Adds all of a record's fields to the call's. */
void answer_put_all(call *self, const fg_value *record);

/* Adds `revision`, `free_energy`, `report` and any `beliefs` to the call's fields. */
void answer_put(call *self, const question *asked, const fg_answer *answer);

/* The same but for `revision`, to any record. */
void answer_put_into(fg_builder *record, const question *asked, const fg_answer *answer);

/* A report, which the caller may add to. */
fg_builder answer_report(fg_arena *arena, const fg_report *report);

/* Adds `report`. */
void answer_put_report(fg_builder *record, const fg_report *report);

/* Adds the text unless it is NULL. */
void answer_put_text(fg_builder *record, const char *key, const char *text);

/* "x" or "x[3]". */
fg_value answer_name_element(call *self, const fg_reference *element);

/* Ends a write: adds `revision`, and infers if the input asks for `beliefs`. */
fg_status answer_write(call *self, const fg_value *input);

/* Sends the call's fields as CSV if the client accepts that, or if `forced`. */
fg_status answer_as_table(call *self, const question *asked, bool forced);

#endif
