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

/* log(1 + x) for x from 0 to 1. With c the nearest fifteenth, it is log(1 + c) + log(1 + u), where
 * u = (x - c) / (1 + c) is so small that 11 terms of the series suffice. */
FG_INLINE fg_vector log_one_plus(fg_vector x) {
    static const double logs[16] = {0,
                                    0.06453852113757116,
                                    0.12516314295400602,
                                    0.18232155679395462,
                                    0.2363887780642304,
                                    0.2876820724517809,
                                    0.33647223662121295,
                                    0.3829922522561058,
                                    0.4274440148269396,
                                    0.4700036292457356,
                                    0.5108256237659907,
                                    0.550046336919272,
                                    0.5877866649021191,
                                    0.6241543090729939,
                                    0.659245628884264,
                                    0.6931471805599453};
    static const double inverses[16] = {15. / 15, 15. / 16, 15. / 17, 15. / 18, 15. / 19, 15. / 20,
                                        15. / 21, 15. / 22, 15. / 23, 15. / 24, 15. / 25, 15. / 26,
                                        15. / 27, 15. / 28, 15. / 29, 15. / 30};
    const fg_vector rounded = 15 * x + FG_ROUNDER;
    const fg_vector u =
        (x - (rounded - FG_ROUNDER) * (1. / 15)) * fg_look_up(inverses, (fg_bits)rounded);
    const fg_vector u2 = u * u;
    const fg_vector u4 = u2 * u2;
    const fg_vector low = (u * (1. / 3) - 1. / 2) + u2 * (u * (1. / 5) - 1. / 4);
    const fg_vector middle = (u * (1. / 7) - 1. / 6) + u2 * (u * (1. / 9) - 1. / 8);
    const fg_vector tail = low + u4 * (middle + u4 * (u * (1. / 11) - 1. / 10));
    return fg_look_up(logs, (fg_bits)rounded) + (u + u2 * tail);
}

/* The likelier outcome has the probability 1 / (1 + e), with e = exp(-|logit|), and the other e
 * times that. */
FG_INLINE term trials_by_logit(fg_vector successes, fg_vector failures, fg_vector logit,
                               fg_vector e) {
    const fg_vector gap = fg_min(logit, -logit);
    const fg_vector inverse = 1 / (1 + e);
    const fg_vector likely = fg_select(logit < 0, failures, successes);
    const fg_vector unlikely = fg_select(logit < 0, successes, failures);
    const fg_vector outward = (unlikely - likely * e) * inverse;
    return (term){unlikely * gap - (successes + failures) * log_one_plus(e),
                  fg_select(logit < 0, -outward, outward)};
}

/* The second term of log(1 - p) restores what rounding the difference lost. */
FG_INLINE term trials_by_probability(fg_vector successes, fg_vector failures, fg_vector p) {
    const fg_vector inverse = 1 / (1 - p);
    const fg_vector log_failure =
        fg_log(1 - p) + fg_select(p < 1, ((1 - (1 - p)) - p) * inverse, fg_splat(0));
    return (term){times(successes, fg_log(p)) + times(failures, log_failure),
                  times(failures, inverse) - times(successes, 1 / p)};
}

FG_INLINE term events(fg_vector count, fg_vector parameter, fg_vector rate, bool is_linked) {
    return (term){times(count, is_linked ? parameter : fg_log(rate)) - rate - log_factorial(count),
                  is_linked ? rate - count : 1 - fg_select(count > 0, count / rate, fg_splat(0))};
}

/* `power` is the exponential that a linked parameter needs. */
FG_INLINE term term_at(const fg_count_rows *rows, size_t first, size_t some, fg_vector outcome,
                       fg_vector power) {
    const fg_vector parameter = fg_load_rows(rows->parameters, first, some);
    if (rows->family == FG_POISSON) {
        return events(outcome, parameter, rows->is_linked ? power : parameter, rows->is_linked);
    }
    const fg_vector trials =
        rows->family == FG_BINOMIAL ? fg_load_rows(rows->trials, first, some) : fg_splat(1);
    const fg_vector failures = trials - outcome;
    term found = rows->is_linked ? trials_by_logit(outcome, failures, parameter, power)
                                 : trials_by_probability(outcome, failures, parameter);
    if (rows->family == FG_BINOMIAL) {
        found.log += log_factorial(trials) - log_factorial(outcome) - log_factorial(failures);
        found.log = fg_select(failures < 0, fg_splat(-INFINITY), found.log);
    }
    return found;
}

/* The exponentials go first, into `logs`: the processor overlaps more turns of two short loops than
 * of one long one. */
FG_INLINE void score_rows(fg_count_rows rows, size_t count, double *logs, double *slopes) {
    for (size_t first = 0; rows.is_linked && first < count; first += FG_WIDTH) {
        const size_t some = fg_some_of(count - first);
        const fg_vector x = fg_load_rows(rows.parameters, first, some);
        fg_store_some(logs + first, some, fg_exp(rows.family == FG_POISSON ? x : fg_min(x, -x)));
    }
    for (size_t first = 0; first < count; first += FG_WIDTH) {
        const size_t some = fg_some_of(count - first);
        const fg_vector outcome = fg_load_rows(rows.outcomes, first, some);
        const fg_vector power = rows.is_linked ? fg_load_some(logs + first, some, 0) : outcome;
        const term found = term_at(&rows, first, some, outcome, power);
        fg_store_some(logs + first, some, fg_select(outcome >= 0, found.log, fg_splat(0)));
        if (slopes) {
            fg_store_some(slopes + first, some, fg_select(outcome >= 0, found.slope, fg_splat(0)));
        }
    }
}

/* The rows of a regression, with all that is known of them as constants. */
FG_INLINE void score_regression(fg_count_family family, const fg_count_rows *rows, size_t count,
                                double *logs, double *slopes) {
    const fg_count_rows known = {
        family, true, {rows->outcomes.data, 1}, rows->trials, {rows->parameters.data, 1}};
    if (slopes) {
        score_rows(known, count, logs, slopes);
    } else {
        score_rows(known, count, logs, NULL);
    }
}

static void score(const fg_count_rows *rows, size_t count, double *logs, double *slopes) {
    const bool is_regression =
        rows->is_linked && rows->outcomes.stride == 1 && rows->parameters.stride == 1;
    if (is_regression && rows->family == FG_BERNOULLI) {
        score_regression(FG_BERNOULLI, rows, count, logs, slopes);
    } else if (is_regression && rows->family == FG_POISSON) {
        score_regression(FG_POISSON, rows, count, logs, slopes);
    } else {
        score_rows(*rows, count, logs, slopes);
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
