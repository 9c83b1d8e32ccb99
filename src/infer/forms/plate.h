/* One batch of factors in its form, apart from any graph. Lowering does this for each factor; a
 * solver may do it again with values of its own in the operands. */
#ifndef FG_INFER_FORMS_PLATE_H
#define FG_INFER_FORMS_PLATE_H

#include "infer/problem.h"

/* Fills in the operands of the batch's formulas, and asks the type for its form. The unknowns of a
 * formula that is affine in them become further ports of a linear form. */
fg_status fg_lower_batch(fg_context *context, const fg_batch *batch, fg_arena *arena,
                         fg_plate *plate);

/* The type's own answer, for operands as they stand. */
fg_status fg_ask_for_form(fg_context *context, const fg_batch *batch, fg_arena *arena,
                          fg_form *form);

/* The form's port for this argument, or NULL. */
const fg_port *fg_port_for(const fg_form *form, int argument);

/* Makes it FG_FORM_NONE. */
fg_status fg_drop_form(fg_arena *arena, fg_plate *plate);

/* Gives the form adjoints of zero. Each is row by row unless its numbers are shared, and d_offset
 * also where a port's own operand wants a gradient that rows do not share, or share through
 * matrices that differ. */
fg_status fg_make_adjoints(fg_arena *arena, fg_plate *plate);

/* Puts them back to zero, for a solver that had the plate to itself and declines after all. */
void fg_clear_adjoints(const fg_plate *plate);

#endif
