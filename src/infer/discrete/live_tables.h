/* Tables, as the algebra of the incremental tree. */
#ifndef FG_INFER_DISCRETE_LIVE_TABLES_H
#define FG_INFER_DISCRETE_LIVE_TABLES_H

#include "infer/incremental/algebra.h"

/* Its `descend` needs as much scratch as the greater of parent and child has measured. */
extern const fg_algebra fg_table_algebra;

#endif
