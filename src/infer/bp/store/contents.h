/* A message's content as the fields of a record; factord/messages.h has their meaning. */
#ifndef FG_INFER_BP_STORE_CONTENTS_H
#define FG_INFER_BP_STORE_CONTENTS_H

#include "infer/bp/passing.h"

/* `size` is that of the variable's node. A failure to allocate shows in the status of the record's
 * arena. */
void fg_content_put(const fg_variable *variable, size_t size, const double *message,
                    fg_builder *record);

fg_status fg_content_read(const fg_passing *passing, uint32_t node, const fg_value *record,
                          double *message);

/* For Gaussian messages: a / b. FG_INVALID if that is no message, or either has hard equations. */
fg_status fg_gaussian_divide(size_t size, const double *a, const double *b, fg_arena *scratch,
                             double *quotient);

#endif
