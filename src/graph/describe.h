/* What the descriptions of graphs and of factor types have in common. Private to this folder. */
#ifndef FG_GRAPH_DESCRIBE_H
#define FG_GRAPH_DESCRIBE_H

#include "graph/factor.h"

/* By fg_direction. */
extern const char *const fg_direction_names[];

#endif
