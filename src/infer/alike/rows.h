/* Solving the rows of linear plates that are alike (stack.h), as products of matrices. */
#ifndef FG_INFER_ALIKE_ROWS_H
#define FG_INFER_ALIKE_ROWS_H

#include "infer/component.h"

/* With fewer rows, factorising costs more than it saves. */
enum { FG_FEWEST_ALIKE = 16 };

/* Adds to *log_z and to the adjoints for `count` rows from `first` on, and gives the marginals that
 * are wanted of each piece's state and leaf. Pieces with no unknowns have a state of -1 and need no
 * `states`; if those are declined, nothing has been added. */
fg_status fg_solve_alike(fg_context *context, const fg_state *states, const fg_piece *pieces,
                         size_t piece_count, size_t first, size_t count, fg_arena *scratch,
                         double *log_z);

#endif
