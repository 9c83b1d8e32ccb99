/* The three forms of fg_hmm_algebra's `propagate`, for the kernel file that lists them. */
#ifndef FG_INFER_DISCRETE_HMM_RECURSION_H
#define FG_INFER_DISCRETE_HMM_RECURSION_H

#include "infer/discrete/hmm/kernels.h"

size_t FG_KERNELS(fg_propagate)(fg_hmm_stretch *stretch);
size_t FG_KERNELS(fg_propagate_logs)(fg_hmm_stretch *stretch);
size_t FG_KERNELS(fg_propagate_best)(fg_hmm_stretch *stretch);

#endif
