/* The list of the types in types.h, which graph/factor.h declares. */
#include "factors/types.h"

#define ADDRESS(name) &fg_##name##_type,
const fg_factor_type *const fg_factor_types[] = {FG_FACTOR_TYPES(ADDRESS) NULL};
