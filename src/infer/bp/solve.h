/* Belief propagation from start to finish, for the solvers and for the store.
 *
 * This folder is the general path (passing.h), which takes any network one term at a time. Below
 * it:
 *
 *   discrete, gaussian  the two families of messages (algebra.h)
 *   pairwise            the vector path, for loopy discrete networks whose terms have two edges or
 * one shaping             either path as an Inferencer steers it store               messages that
 * outlast a call: stepping, listing, writing and explaining */
#ifndef FG_INFER_BP_SOLVE_H
#define FG_INFER_BP_SOLVE_H

#include "infer/bp/passing.h"

/* Does all that a solver's `run` does, from the messages as they are. */
fg_status fg_passing_solve(fg_passing *passing, fg_outcome *outcome);

#endif
