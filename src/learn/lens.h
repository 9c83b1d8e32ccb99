/* The rules that step at a set rate, as lenses: `get` shows the graph a value, and `put` takes the
 * gradient there and moves the parameter p and the state s. All work in coordinates.
 *
 *     gradient_descent   get p                put p - rate g
 *     momentum           get p                put s' = momentum s - rate g, and p + s'
 *     nesterov           get p + momentum s   put as momentum
 *     adam               get p                put as in Kingma and Ba (2015), with beta1 = momentum
 */
#ifndef FG_LEARN_LENS_H
#define FG_LEARN_LENS_H

#include "factors/optimiser.h"

enum { FG_MOST_LENS_SLOTS = 2 };

/* How many arrays the rule's state has, each as long as the parameter. They start at zero. */
size_t fg_lens_slots(fg_rule rule);

/* What a put reads and writes. A new array may be the old one. */
typedef struct {
    size_t size;
    const double *gradient, *parameter, *slots;
    double *new_parameter, *new_slots;
} fg_put_arrays;

/* `steps` have been taken before this one. */
void fg_lens_put(fg_isa isa, const fg_optimiser *optimiser, size_t steps,
                 const fg_put_arrays *arrays);

/* After that put: the rate at which each number followed its gradient. */
void fg_lens_rates(const fg_optimiser *optimiser, size_t steps, size_t size, const double *slots,
                   double *rates);

/* Turns the parameter into what the graph sees. Returns whether that differs by the rule. */
bool fg_lens_get(const fg_optimiser *optimiser, size_t size, const double *slots,
                 double *parameter);

#endif
