#include "factors/counting_kernel.h"

#include "math/dense.h"
#include "math/vector_inline.h"

enum { TABULATED = 16 };

static const double log_factorials[TABULATED] = {0,
                                                 0,
                                                 0.6931471805599453,
                                                 1.791759469228055,
                                                 3.1780538303479458,
                                                 4.787491742782046,
                                                 6.579251212010101,
                                                 8.525161361065415,
                                                 10.60460290274525,
                                                 12.801827480081469,
                                                 15.104412573075516,
                                                 17.502307845873887,
                                                 19.987214495661885,
                                                 22.552163853123425,
                                                 25.19122118273868,
                                                 27.89927138384089};

typedef struct {
    fg_vector log, slope;
} term;

/* What never happened costs nothing, though it be impossible. */
FG_INLINE fg_vector times(fg_vector count, fg_vector each) {
    return fg_select(count > 0, count * each, fg_splat(0));
}

/* Past the table, Stirling's series is exact to rounding. Anything below zero counts as zero. */
FG_INLINE fg_vector log_factorial(fg_vector n) {
    const fg_vector least = fg_min(fg_max(n, fg_splat(0)), fg_splat(TABULATED - 1));
    const fg_vector small = fg_look_up(log_factorials, (fg_bits)(least + FG_ROUNDER));
    if (!fg_any(n >= TABULATED)) {
        return small;
    }
    const fg_vector r = 1 / n;
    const fg_vector r2 = r * r;
    const fg_vector series =
        r * (1. / 12 - r2 * (1. / 360 - r2 * (1. / 1260 - r2 * (1. / 1680 - r2 * (1. / 1188)))));
    const fg_vector large = (n + 0.5) * fg_log(n) - n + (FG_LOG_TWO_PI / 2 + series);
    return fg_select(n >= TABULATED, large, small);
}

/* log(1 + x), given 1 / (1 + x). The second term restores what rounding the sum lost. */
FG_INLINE fg_vector log_one_plus(fg_vector x, fg_vector inverse) {
    const fg_vector sum = 1 + x;
    return fg_log(sum) + (x - (sum - 1)) * inverse;
}

/* The likelier outcome has the probability 1 / (1 + e), with e = exp(-|logit|), and the other e
 * times that. */
FG_INLINE term trials_by_logit(fg_vector successes, fg_vector failures, fg_vector logit) {
    const fg_vector gap = fg_min(logit, -logit);
    const fg_vector e = fg_exp(gap);
    const fg_vector inverse = 1 / (1 + e);
    const fg_vector likely = fg_select(logit < 0, failures, successes);
    const fg_vector unlikely = fg_select(logit < 0, successes, failures);
    const fg_vector outward = (unlikely - likely * e) * inverse;
    return (term){unlikely * gap - (successes + failures) * log_one_plus(e, inverse),
                  fg_select(logit < 0, -outward, outward)};
}

FG_INLINE term trials_by_probability(fg_vector successes, fg_vector failures, fg_vector p) {
    const fg_vector inverse = 1 / (1 - p);
    const fg_vector log_failure = log_one_plus(-p, fg_select(p < 1, inverse, fg_splat(0)));
    return (term){times(successes, fg_log(p)) + times(failures, log_failure),
                  times(failures, inverse) - times(successes, 1 / p)};
}

FG_INLINE term events(fg_vector count, fg_vector parameter, bool is_linked) {
    const fg_vector rate = is_linked ? fg_exp(parameter) : parameter;
    return (term){times(count, is_linked ? parameter : fg_log(rate)) - rate - log_factorial(count),
                  is_linked ? rate - count : 1 - fg_select(count > 0, count / rate, fg_splat(0))};
}

FG_INLINE term term_at(fg_count_family family, const fg_count_rows *rows, size_t first, size_t some,
                       fg_vector outcome) {
    const fg_vector parameter = fg_load_rows(rows->parameters, first, some);
    if (family == FG_POISSON) {
        return events(outcome, parameter, rows->is_linked);
    }
    const fg_vector trials =
        family == FG_BINOMIAL ? fg_load_rows(rows->trials, first, some) : fg_splat(1);
    const fg_vector failures = trials - outcome;
    term found = rows->is_linked ? trials_by_logit(outcome, failures, parameter)
                                 : trials_by_probability(outcome, failures, parameter);
    if (family == FG_BINOMIAL) {
        found.log += log_factorial(trials) - log_factorial(outcome) - log_factorial(failures);
        found.log = fg_select(failures < 0, fg_splat(-INFINITY), found.log);
    }
    return found;
}

FG_INLINE void score_family(fg_count_family family, fg_count_rows rows, size_t count, double *logs,
                            double *slopes) {
    for (size_t first = 0; first < count; first += FG_WIDTH) {
        const size_t some = fg_some_of(count - first);
        const fg_vector outcome = fg_load_rows(rows.outcomes, first, some);
        const term found = term_at(family, &rows, first, some, outcome);
        fg_store_some(logs + first, some, fg_select(outcome >= 0, found.log, fg_splat(0)));
        if (slopes) {
            fg_store_some(slopes + first, some, fg_select(outcome >= 0, found.slope, fg_splat(0)));
        }
    }
}

static void score(const fg_count_rows *rows, size_t count, double *logs, double *slopes) {
    if (rows->family == FG_BERNOULLI) {
        score_family(FG_BERNOULLI, *rows, count, logs, slopes);
    } else if (rows->family == FG_BINOMIAL) {
        score_family(FG_BINOMIAL, *rows, count, logs, slopes);
    } else {
        score_family(FG_POISSON, *rows, count, logs, slopes);
    }
}

/* Adding 2^52 rounds a smaller number, and the others are whole already. */
static bool are_counts(fg_rows numbers, size_t count) {
    fg_mask faults = {0};
    for (size_t first = 0; first < count; first += FG_WIDTH) {
        const fg_vector x = fg_load_rows(numbers, first, fg_some_of(count - first));
        faults |= (x < 0) | ((x < 0x1p52) & ((x + 0x1p52) - 0x1p52 != x));
    }
    return !fg_any(faults);
}

const fg_counting_kernels FG_KERNELS(fg_counting) = {score, are_counts};
