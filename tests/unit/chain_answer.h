/* Comparing what a solver made of a random chain with another answer for it. */
#ifndef TESTS_UNIT_CHAIN_ANSWER_H
#define TESTS_UNIT_CHAIN_ANSWER_H

#include "random_chain.h"

typedef struct {
    chain_recipe recipe;
    const fg_problem *problem;
    double log_z;
} answer;

/* By dense algebra. */
answer truth_of(chain_recipe recipe);

/* Beside the largest entry of each of the true adjoints, or 1. */
double adjoints_error(const fg_plate *plate, const fg_form *truth);

/* In log Z, and in such marginals and adjoints as were wanted. */
void assert_matches(const fg_problem *got, double log_z, const answer *truth, double tolerance);

#endif
