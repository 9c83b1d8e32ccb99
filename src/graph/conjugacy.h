/* Conjugate statistics: the exponential family that a factor is, and the channels that hold its
 * parts. That fixes how log f depends on each of them, which is all that a solver needs in order to
 * infer parameters that have no place in a table or a linear form. */
#ifndef FG_GRAPH_CONJUGACY_H
#define FG_GRAPH_CONJUGACY_H

/* After each, what its `shape` and its `parameter` are. */
typedef enum {
    FG_IS_OTHER,
    FG_IS_NORMAL_BY_COV,       /* none; the noise. With that and the switch known, it is linear */
    FG_IS_NORMAL_BY_PRECISION, /* likewise */
    FG_IS_CATEGORICAL,         /* none; a table over the other discrete arguments and then `of` */
    FG_IS_BERNOULLI,           /* none; the probability of state 1 */
    FG_IS_POISSON,             /* none; the rate */
    FG_IS_BINOMIAL,            /* the trials; the probability */
    FG_IS_GAMMA,               /* the shape; the rate */
    FG_IS_INVERSE_GAMMA,       /* the shape; the scale */
    FG_IS_WISHART,             /* the degrees; the scale */
    FG_IS_INVERSE_WISHART,     /* likewise */
    FG_IS_BETA,                /* the weights towards 1 and towards 0, which are 1 if absent */
    FG_IS_DIRICHLET,           /* the concentration; none */
} fg_exponential_family;

typedef struct {
    fg_exponential_family family;
    int of, shape, parameter; /* channels, or -1; the factor is normalised over the first */
} fg_conjugacy;

#endif
