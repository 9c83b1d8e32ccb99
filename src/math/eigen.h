/* Eigenvalues of small symmetric matrices, row-major and packed, by Jacobi's rotations. */
#ifndef FG_MATH_EIGEN_H
#define FG_MATH_EIGEN_H

#include <stddef.h>

/* Leaves the eigenvalues on the diagonal of `a`, and the eigenvectors in the rows of `vectors`. */
void fg_diagonalise(size_t n, double *a, double *vectors);

/* Raises to `least` the eigenvalues of `a` that are below it. Both others are n x n scratch. */
void fg_raise_eigenvalues(size_t n, double least, double *a, double *values, double *vectors);

#endif
