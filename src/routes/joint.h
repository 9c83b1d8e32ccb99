/* The `joint` field of an inference: one belief over several elements. */
#ifndef ROUTES_JOINT_H
#define ROUTES_JOINT_H

#include "factord/infer.h"
#include "service/call.h"

/* If the input asks for `joint`, adds it to the record: under private data, which may be NULL, and
 * by the method of the query. */
fg_status joint_put(call *self, const fg_value *input, const fg_value *data, const fg_query *query,
                    fg_builder *record);

#endif
