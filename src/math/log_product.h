/* The logarithm of a long product of positive numbers. It multiplies where it can, since a
 * logarithm may cost as much as the rest of a small step. */
#ifndef FG_MATH_LOG_PRODUCT_H
#define FG_MATH_LOG_PRODUCT_H

#include <math.h>

/* The product is exp(logs) times `rest`. */
typedef struct {
    double logs, rest;
} fg_log_product;

#define FG_EMPTY_PRODUCT ((fg_log_product){.rest = 1})

static inline double fg_log_of_product(fg_log_product product) {
    return product.logs + log(product.rest);
}

static inline void fg_multiply_in(fg_log_product *product, double factor) {
    const double rest = product->rest * factor;
    *product = rest > 1e-200 && rest < 1e200
                   ? (fg_log_product){product->logs, rest}
                   : (fg_log_product){fg_log_of_product(*product) + log(factor), 1};
}

#endif
