#include "infer/discrete/hmm/lanes.h"

#include <float.h>

#include "base/memory.h"
#include "math/vector_inline.h"
#include "math/vector_square.h"

/* Every loop over the states is unrolled, in a copy of its function for each number of them. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name */
#define FOR_STATES(i) _Pragma("GCC unroll 8") for (size_t i = 0; i < states; i++)

/* Two messages within this factor of 1 can be multiplied, and hide what underflow has lost. */
static const double widest_range = 0x1p300;

enum { RESCALE_STEPS = 4 }; /* to rescale makes a step wait half as long again */

FG_INLINE double *row_of(double *rows, size_t states, ptrdiff_t row) {
    return rows + row * (ptrdiff_t)(states * FG_WIDTH);
}

/* Where a row of the tile is in the chain. */
FG_INLINE fg_vector steps_at(const fg_hmm_tile *tile, ptrdiff_t row) {
    return __builtin_convertvector(fg_lane_numbers(), fg_vector) * (double)tile->length +
           (double)((ptrdiff_t)tile->first_step + row);
}

FG_INLINE fg_mask is_within(fg_vector steps, double end) {
    return (steps >= 0) & (steps < end);
}

/* Turning blocks into rows, and back */

FG_INLINE void take_rows(const fg_lane_source *sources, size_t states, double *row) {
    const double *numbers[FG_WIDTH];
    FG_FOR_LANES(lane) {
        numbers[lane] = sources[lane].numbers;
    }
    for (size_t r = 0; r < FG_LANE_BLOCK; r++, row += states * FG_WIDTH) {
#pragma GCC unroll 4
        for (size_t at = 0; at < states; at += FG_WIDTH) {
            fg_vector square[FG_WIDTH];
            FG_FOR_LANES(lane) {
                square[lane] = fg_load_some(numbers[lane] + sources[lane].offsets[r] + at,
                                            fg_min_size(states - at, FG_WIDTH), 0);
            }
            fg_transpose_square(square);
            FG_FOR_LANES(i) {
                if (at + i < states) {
                    fg_store(row + (at + i) * FG_WIDTH, square[i]);
                }
            }
        }
    }
}

/* A vector that is longer than the pitch spills into the next row, before that is written. */
FG_INLINE void give_rows(const double *row, size_t states, size_t pitch, double *const *blocks) {
    double *to[FG_WIDTH];
    memcpy((void *)to, (const void *)blocks, sizeof to);
    for (size_t r = 0; r < FG_LANE_BLOCK; r++, row += states * FG_WIDTH) {
#pragma GCC unroll 4
        for (size_t at = 0; at < states; at += FG_WIDTH) {
            fg_vector square[FG_WIDTH];
            FG_FOR_LANES(i) {
                square[i] = at + i < states ? fg_load(row + (at + i) * FG_WIDTH) : fg_splat(0);
            }
            fg_transpose_square(square);
            FG_FOR_LANES(lane) {
                fg_store(to[lane] + r * pitch + at, square[lane]);
            }
        }
    }
}

/* Makes a row's largest 1, and returns what that was. */
FG_INLINE fg_vector exponentiate_row(size_t states, double *row) {
    fg_vector most = fg_splat(-DBL_MAX);
    for (size_t i = 0; i < states; i++) {
        most = fg_max(fg_load(row + i * FG_WIDTH), most);
    }
    for (size_t i = 0; i < states; i++) {
        fg_store(row + i * FG_WIDTH, fg_exp(fg_load(row + i * FG_WIDTH) - most));
    }
    return most;
}

/* Of two, only the lesser takes an exponential. If both are impossible, log Z is not finite. */
FG_INLINE fg_vector exponentiate_pair(double *row) {
    const fg_vector first = fg_load(row);
    const fg_vector second = fg_load(row + FG_WIDTH);
    const fg_mask first_leads = first > second;
    const fg_vector most = fg_max(first, second);
    const fg_vector lesser = fg_exp(fg_min(second, first) - most);
    fg_store(row, fg_select(first_leads, fg_splat(1), lesser));
    fg_store(row + FG_WIDTH, fg_select(first_leads, lesser, fg_splat(1)));
    return most;
}

/* Gives log Z what is taken from the steps that count. */
static void exponentiate(fg_hmm_tile *tile, ptrdiff_t first) {
    const size_t states = tile->states;
    const double chain_length = (double)tile->chain_length;
    double *row = row_of(tile->evidence, states, first);
    fg_vector steps = steps_at(tile, first);
    fg_vector shifts = fg_splat(0);
    for (size_t r = 0; r < FG_LANE_BLOCK; r++, row += states * FG_WIDTH, steps += 1) {
        const fg_vector most = states == 2 ? exponentiate_pair(row) : exponentiate_row(states, row);
        shifts += fg_select(is_within(steps, chain_length), most, fg_splat(0));
    }
    tile->log_z += first >= 0 && first < tile->length ? fg_sum_across(shifts) : 0;
}

/* Between the tile's rows and the lanes' strips, a square of one state's steps at a time. */
FG_INLINE void turn_strips(const fg_hmm_tile *tile, double *rows, double *const *blocks,
                           bool takes) {
    const size_t size = tile->states * FG_WIDTH;
    double *strips[FG_WIDTH];
    memcpy((void *)strips, (const void *)blocks, sizeof strips);
    for (size_t state = 0; state * FG_WIDTH < size; state++) {
        for (size_t r = 0; r < FG_STRIP; r += FG_WIDTH) {
            double *corner = rows + r * size + state * FG_WIDTH;
            const size_t at = state * FG_STRIP + r;
            fg_vector square[FG_WIDTH];
            FG_FOR_LANES(i) {
                square[i] = fg_load(takes ? strips[i] + at : corner + i * size);
            }
            fg_transpose_square(square);
            FG_FOR_LANES(i) {
                fg_store(takes ? corner + i * size : strips[i] + at, square[i]);
            }
        }
    }
}

static void take_strips(fg_hmm_tile *tile, ptrdiff_t first, double *const *blocks) {
    turn_strips(tile, row_of(tile->evidence, tile->states, first), blocks, true);
    exponentiate(tile, first);
}

static void give_strips(const fg_hmm_tile *tile, ptrdiff_t first, double *const *blocks) {
    turn_strips(tile, row_of(tile->beliefs, tile->states, first), blocks, false);
}

/* The recursion */

typedef struct {
    fg_vector belief[FG_MOST_LANE_STATES], message[FG_MOST_LANE_STATES];
    fg_vector steps;       /* the next that it takes, counted from the chain's end behind it */
    fg_vector least, most; /* of the first entries of all messages */
    fg_bits exponents;     /* of all that was divided out */
    uint8_t restarts;      /* a bit for each lane whose next link lies between sequences */
    bool meets_end;        /* some lane does; most tiles are spared the care that this takes */
} runner;

FG_INLINE fg_mask lanes_in(uint8_t bits) {
    return (((fg_mask){0} + bits) >> fg_lane_numbers() & 1) != 0;
}

/* No entry of a message is far from its first, as no entry of the matrix is from another. */
FG_INLINE void send(runner *run, const double *matrix, size_t states) {
    FOR_STATES(j) {
        fg_vector sum = run->belief[0] * matrix[j];
        FOR_STATES(i) {
            sum = i > 0 ? sum + run->belief[i] * matrix[i * states + j] : sum;
        }
        run->message[j] = sum;
    }
    if (run->restarts) {
        fg_vector total = fg_splat(0);
        FOR_STATES(i) {
            total += run->belief[i];
        }
        FOR_STATES(j) {
            run->message[j] = fg_select(lanes_in(run->restarts), total, run->message[j]);
        }
    }
    if (run->meets_end) {
        FOR_STATES(j) {
            run->message[j] = fg_select(run->steps == 0, fg_splat(1), run->message[j]);
        }
    }
    run->least = fg_min(run->least, run->message[0]);
    run->most = fg_max(run->most, run->message[0]);
}

/* belief = message * evidence; if it `rescales`, over the power of two nearest below the message.
 */
FG_INLINE void absorb(runner *run, const double *evidence, size_t states, double chain_length,
                      bool rescales) {
    fg_vector product[FG_MOST_LANE_STATES];
    FOR_STATES(i) {
        product[i] = run->message[i] * fg_load(evidence + i * FG_WIDTH);
    }
    fg_bits divided = {0};
    if (rescales) {
        const fg_bits exponent = (fg_bits)run->message[0] >> 52;
        FOR_STATES(i) {
            product[i] *= (fg_vector)((2 * 1023 - exponent) << 52);
        }
        divided = exponent - 1023;
    }
    if (run->meets_end) {
        const fg_mask within = is_within(run->steps, chain_length);
        FOR_STATES(i) {
            product[i] = fg_select(within, product[i], run->belief[i]);
        }
        divided &= (fg_bits)within;
    }
    FOR_STATES(i) {
        run->belief[i] = product[i];
    }
    run->exponents += divided;
    run->steps += 1;
}

/* Turns a row of forward beliefs into posteriors, and adds the pairs of the link after it. */
FG_INLINE void meet(const runner *backward, const fg_hmm_tile *tile, size_t states, double *row,
                    fg_vector *pairs) {
    fg_vector total = fg_splat(0);
    FOR_STATES(i) {
        total += fg_load(row + i * FG_WIDTH) * backward->message[i];
    }
    const fg_vector scale = 1 / total;
    fg_mask has_link = is_within(backward->steps - 1, (double)tile->chain_length - 1);
    if (backward->restarts) {
        has_link &= ~lanes_in(backward->restarts);
    }
    FOR_STATES(i) {
        const fg_vector before = fg_load(row + i * FG_WIDTH) * scale;
        fg_store(row + i * FG_WIDTH, before * backward->message[i]);
        if (tile->pairs) {
            FOR_STATES(j) {
                pairs[i * states + j] +=
                    fg_select(has_link, before, fg_splat(0)) * backward->belief[j];
            }
        }
    }
}

/* Returns the logarithm of the belief's sum. */
FG_INLINE fg_vector mark_seam(const runner *run, size_t states, fg_seam *seam) {
    fg_vector total = fg_splat(0);
    FOR_STATES(i) {
        fg_store(seam->ratios[i], run->message[i] / run->message[0]);
        total += run->belief[i];
    }
    return fg_log(total) + M_LN2 * __builtin_convertvector((fg_mask)run->exponents, fg_vector);
}

/* Without padding, and transposed for the way back. */
FG_INLINE void pack_matrix(const fg_hmm_tile *tile, bool forward, double *packed) {
    for (size_t i = 0; i < tile->states; i++) {
        for (size_t j = 0; j < tile->states; j++) {
            *packed++ = tile->matrix[forward ? i * tile->pitch + j : j * tile->pitch + i];
        }
    }
}

FG_INLINE void hand_in_pairs(const fg_hmm_tile *tile, const fg_vector *pairs) {
    for (size_t i = 0; i < tile->states; i++) {
        for (size_t j = 0; j < tile->states; j++) {
            tile->pairs[i * tile->pitch + j] += fg_sum_across(*pairs++);
        }
    }
}

FG_INLINE runner runner_for(const fg_hmm_tile *tile, bool forward) {
    const ptrdiff_t start = forward ? -tile->halo : tile->length + tile->halo - 1;
    const fg_vector steps = steps_at(tile, start);
    return (runner){.belief = {fg_splat(1)},
                    .steps = forward ? steps : (double)tile->chain_length - 1 - steps,
                    .meets_end = steps_at(tile, -tile->halo)[0] <= 0 ||
                                 steps_at(tile, tile->length + tile->halo)[FG_WIDTH - 1] >=
                                     (double)tile->chain_length,
                    .least = fg_splat(1),
                    .most = fg_splat(1)};
}

/* For the link that is crossed once so many steps are done. */
FG_INLINE uint8_t restarts_at(const fg_hmm_tile *tile, bool forward, ptrdiff_t done) {
    return tile->starts ? tile->starts[forward ? done : tile->length - done] : 0;
}

FG_INLINE bool run_through(fg_hmm_tile *shared, size_t states, bool forward) {
    const fg_hmm_tile tile = *shared; /* which no store can change */
    const fg_hmm_heading heading = forward ? FG_FORWARD : FG_BACKWARD;
    runner run = runner_for(&tile, forward);
    fg_vector pairs[FG_MOST_LANE_STATES * FG_MOST_LANE_STATES] = {0};
    double matrix[FG_MOST_LANE_STATES * FG_MOST_LANE_STATES];
    pack_matrix(&tile, forward, matrix);
    fg_vector log_z = fg_splat(0);
    for (ptrdiff_t done = -tile.halo;; done++) {
        run.restarts = restarts_at(&tile, forward, done);
        send(&run, matrix, states);
        if (done == 0 || done == tile.length) {
            log_z =
                mark_seam(&run, states, (done ? shared->exits : shared->entries) + heading) - log_z;
        }
        if (done == tile.length) {
            break;
        }
        const ptrdiff_t row = forward ? done : tile.length - 1 - done;
        if (!forward && done >= 0) {
            meet(&run, &tile, states, row_of(tile.beliefs, states, row), pairs);
        }
        absorb(&run, row_of(tile.evidence, states, row), states, (double)tile.chain_length,
               done % RESCALE_STEPS == 0);
        if (forward && done >= 0 && tile.beliefs) {
            FOR_STATES(i) {
                fg_store(row_of(tile.beliefs, states, row) + i * FG_WIDTH, run.belief[i]);
            }
        }
    }
    shared->log_z += forward ? fg_sum_across(log_z) : 0;
    if (!forward && tile.pairs) {
        hand_in_pairs(&tile, pairs);
    }
    return fg_max_across(-run.least) <= -1 / widest_range &&
           fg_max_across(run.most) <= widest_range;
}

/* The copies */

static void take_evidence(fg_hmm_tile *tile, ptrdiff_t first, const fg_lane_source *sources,
                          bool in_logs) {
#define TAKE(count)                                                                                \
    if (tile->states == (count)) {                                                                 \
        take_rows(sources, count, row_of(tile->evidence, count, first));                           \
    }
    FG_FEW_STATES(TAKE)
    if (in_logs) {
        exponentiate(tile, first);
    }
}

static void give_posteriors(const fg_hmm_tile *tile, ptrdiff_t first, double *const *blocks) {
#define GIVE(count)                                                                                \
    if (tile->states == (count)) {                                                                 \
        give_rows(row_of(tile->beliefs, count, first), count, tile->pitch, blocks);                \
    }
    FG_FEW_STATES(GIVE)
}

static bool sweep(fg_hmm_tile *tile, fg_hmm_heading heading) {
#define RUN(count)                                                                                 \
    if (tile->states == (count)) {                                                                 \
        return heading == FG_FORWARD ? run_through(tile, count, true)                              \
                                     : run_through(tile, count, false);                            \
    }
    FG_FEW_STATES(RUN)
    return false;
}

const fg_lane_kernels FG_KERNELS(fg_hmm_lanes) = {FG_WIDTH,        take_evidence, sweep,
                                                  give_posteriors, take_strips,   give_strips};
