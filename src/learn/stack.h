/* Cases as one set of data.
 *
 * Where no variable is an array, n cases are the same graph with each variable an array of n, and
 * so each factor a plate. One inference then stands for n, and runs on the vector kernels. The
 * sequences of a hidden Markov model are laid end to end instead (join.h). */
#ifndef FG_LEARN_STACK_H
#define FG_LEARN_STACK_H

#include "factord/learn.h"

/* *stacked is that graph with the cases for its data, to be released; or NULL where there is no
 * such graph, or it would be no faster. */
fg_status fg_stack_cases(fg_context *context, const fg_graph *graph,
                         const fg_train_options *options, const fg_graph **stacked);

#endif
