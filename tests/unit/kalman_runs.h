/* Ways to run the Kalman solver on a random chain, and to hold it to the dense answer. */
#ifndef TESTS_UNIT_KALMAN_RUNS_H
#define TESTS_UNIT_KALMAN_RUNS_H

#include "chain_answer.h"

fg_status solve(const fg_component *component, double *log_z);

/* The solver itself cuts only chains that are too long for dense algebra. */
fg_status solve_in_halves(const fg_component *component, double *log_z);

void want_only(const fg_component *component, size_t first, size_t count);

/* As in training: adjoints, perhaps not those of matrices, and no marginals. */
void want_adjoints_alone(const fg_component *component, bool of_matrices);

/* With every instruction set: marginals, adjoints too, and adjoints alone. */
void assert_solved(chain_recipe recipe, double tolerance);

/* Returns whether it was. */
bool assert_solved_in_halves_or_declined(chain_recipe recipe, double tolerance);

#endif
