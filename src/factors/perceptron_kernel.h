/* The vector kernels of perceptrons. Every n is a multiple of FG_MAX_WIDTH. */
#ifndef FG_FACTORS_PERCEPTRON_KERNEL_H
#define FG_FACTORS_PERCEPTRON_KERNEL_H

#include "math/simd.h"

typedef enum { FG_TANH, FG_RELU, FG_LOGISTIC, FG_SOFTPLUS, FG_NO_ACTIVATION } fg_activation;

typedef struct {
    void (*activate)(fg_activation activation, size_t n, double *x);

    /* Multiplies by the activation's slope, which follows from the value that it gave. */
    void (*pull_back)(fg_activation activation, size_t n, const double *values, double *gradient);

    /* sums += each of `count` rows of any width, whose stride is padded */
    void (*add_rows)(size_t count, size_t width, const double *rows, size_t stride, double *sums);

    /* to = scale from, for `count` rows of any width */
    void (*copy_rows)(size_t count, size_t width, const double *from, size_t from_stride,
                      double scale, double *to, size_t to_stride);

    /* Gives a packed matrix's columns as rows of this padded stride, with zeros in the padding. */
    void (*transpose)(size_t rows, size_t columns, const double *from, double *to, size_t stride);
} fg_perceptron_kernels;

FG_KERNELS_DECLARE(fg_perceptron_kernels, fg_perceptron);

#endif
