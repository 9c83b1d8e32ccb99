/* Gaussian functions in square-root form: a system of linear equations a' x = b. A soft one stands
 * for exp(-(a' x - b)^2 / 2), and a hard one for the Dirac delta of a' x - b. With too few of them
 * the function is flat in some directions, so one form covers all that a message can be.
 *
 * Unknowns are eliminated by substituting hard equations and rotating soft ones, with complete
 * pivoting. Precisions are never formed, so equations of very different weights keep their digits.
 * A coefficient that cancels to rounding error is set to zero, which is what decides ranks.
 * Nothing here allocates. */
#ifndef FG_INFER_BP_GAUSSIAN_EQUATIONS_H
#define FG_INFER_BP_GAUSSIAN_EQUATIONS_H

#include <stdbool.h>

#include "factord/arena.h"

/* A sum this small beside its terms is taken for their rounding errors. */
#define FG_CANCELLED_SHARE 0x1p-42

typedef struct {
    bool hard;
    size_t pivot; /* once it is settled: the unknown that it gives */
    double reach; /* the largest right-hand side that has gone into it */
} fg_equation;

typedef struct {
    size_t unknowns;
    size_t count;
    size_t settled;  /* the first equations; the others are open */
    double *numbers; /* count x (unknowns + 1): a, then b */
    fg_equation *equations;
} fg_system;

/* A message is a function of `size` unknowns, as that many rows of a and then b: hard equations,
 * soft ones, and zeros. An equation means the same when it is negated, which leaves the sign of its
 * first coefficient, even of a zero, free to say that it is hard. */
static inline size_t fg_gaussian_width(size_t size) {
    return size * (size + 1);
}

typedef struct {
    size_t hard, count;    /* of its equations */
    const double *numbers; /* the message */
} fg_gaussian_message;

fg_gaussian_message fg_read_gaussian(size_t size, const double *message);

/* Takes room for `count` equations in up to `unknowns`. A failure shows in the arena's status. */
fg_system fg_system_new(fg_arena *arena, size_t count, size_t unknowns);

static inline void fg_system_clear(fg_system *system, size_t unknowns) {
    system->unknowns = unknowns;
    system->count = system->settled = 0;
}

static inline double *fg_system_row(const fg_system *system, size_t row) {
    return system->numbers + row * (system->unknowns + 1);
}

/* Adds scale (a' x = b), where x is the `size` unknowns from `first` on. Returns its row. */
double *fg_system_add(fg_system *system, bool hard, double scale, const double *a, size_t first,
                      size_t size, double b);
void fg_system_add_message(fg_system *system, const double *message, size_t first, size_t size);

/* Removes the unknowns from `first` to `end` from the open equations, and returns how many
 * equations that settles. Fewer than there are unknowns means that the function is flat in some. */
size_t fg_system_eliminate(fg_system *system, size_t first, size_t end);

/* The log of the integral of the settled equations over their pivots. */
double fg_system_log_volume(const fg_system *system);

void fg_system_drop_settled(fg_system *system);

/* The log of the constant that open equations with no unknowns left stand for: minus infinity if a
 * hard one is false, and otherwise plus infinity if there is a hard one at all. */
double fg_system_log_remainder(const fg_system *system);

/* Eliminates all the unknowns: the system is exp(*log_scale) times the message, where log_scale may
 * be NULL. False if it is contradictory. */
bool fg_system_to_message(fg_system *system, double *message, double *log_scale);

/* Back-substitution. Row i of `solution` (unknowns x (unknowns + 1)) gives unknown i as a constant,
 * which comes last, plus a multiple of each source. Source j is unknown j itself if no equation
 * settles it, and otherwise the standard normal noise of the one that does. */
void fg_system_solve(const fg_system *system, double *solution);

#endif
