/* Robust noise: heavier tails for a factor that is otherwise a Gaussian density of a residual. The
 * density stays normalised, and a function of the residual's squared length in units of its noise.
 *
 * A type ends its channels with FG_ROBUST_CHANNELS, and wraps its three duties in those below. */
#ifndef FG_FACTORS_ROBUST_H
#define FG_FACTORS_ROBUST_H

#include "graph/factor.h"

typedef enum { FG_NOT_ROBUST, FG_HUBER, FG_CAUCHY, FG_STUDENT_T } fg_robust_kind;
extern const char *const fg_robust_words[];

/* clang-format off */
#define FG_ROBUST_CHANNELS                                                                         \
    {"robust", FG_TAKES_WORD, FG_ABSORBING, 0,                                                     \
     "Heavier tails, for data with outliers. `cov` is then their scale.", fg_robust_words},        \
    {"threshold", FG_TAKES_NUMBERS, FG_ABSORBING, 0,                                               \
     "Of `huber`: where its tails start, in standard deviations. Default: 1.345.", NULL},          \
    {"dof", FG_TAKES_NUMBERS, FG_ABSORBING, 0,                                                     \
     "Of `student_t`: its degrees of freedom. Default: 4.", NULL}
/* clang-format on */

typedef struct {
    fg_robust_kind kind;
    int argument;  /* that holds the word */
    double tuning; /* the threshold, or the degrees of freedom */
    double height;
    double log_normaliser;
    double information; /* Fisher's, of each entry of the residual: the mean curvature */
} fg_robustness;

bool fg_is_robust(const fg_factor *factor);

/* The factor with Gaussian noise in place of any robust noise. A failure shows in the arena's
 * status. */
const fg_factor *fg_without_robustness(const fg_factor *factor, fg_arena *arena);

/* For any factor, whose residual has this height. */
fg_robustness fg_robustness_of(const fg_factor *factor, size_t height);

/* Minus the log density of a whitened residual of this squared length. *weight is twice its
 * derivative by that: the share of a Gaussian's pull that the residual has. */
double fg_robust_energy(const fg_robustness *robustness, double square, double *weight);

/* Minus the derivative of that weight by the squared length, over the weight's square. */
double fg_robust_decay(const fg_robustness *robustness, double weight);

/* `channel` is the first of the three. */
fg_status fg_robust_check(fg_error *error, const fg_factor *factor, int channel);

fg_status fg_refuse_singular_robust(fg_error *error, const fg_factor *factor);

/* If the factor is robust, turns its Gaussian form into a table without ports, or into none while
 * something is unknown. */
fg_status fg_robust_lower(fg_context *context, const fg_batch *batch, fg_arena *arena,
                          fg_form *form);

/* Undoes that: sees to the ports, and leaves *form the Gaussian one, with its adjoints. */
fg_status fg_robust_pull_back(fg_context *context, const fg_batch *batch, fg_arena *arena,
                              const fg_form **form);

#endif
