/* Links as transitions.
 *
 * A link says that S x + M (next x) - target has covariance C. Where the next state is its child, M
 * is the identity. Otherwise the link is turned round: with T the inverse of M, the transition has
 * the matrix -T S, the drift T target and the covariance T C T'. */
#include "infer/kalman/algebra.h"
#include "infer/kalman/model.h"

/* T C T' squares the condition of M, so this allows a loss of six digits. */
#define MOST_CONDITION 1e3

static void swap_rows(size_t n, double *matrix, size_t i, size_t j) {
    for (size_t k = 0; k < n; k++) {
        const double entry = matrix[i * n + k];
        matrix[i * n + k] = matrix[j * n + k];
        matrix[j * n + k] = entry;
    }
}

/* Gauss-Jordan elimination, which destroys the matrix. Returns log |det inverse|, which is not
 * finite if there is no inverse. */
static double invert(size_t n, double *matrix, double *inverse) {
    double log_det = 0;
    fg_identity(n, inverse);
    for (size_t j = 0; j < n; j++) {
        size_t best = j;
        for (size_t i = j + 1; i < n; i++) {
            best = fabs(matrix[i * n + j]) > fabs(matrix[best * n + j]) ? i : best;
        }
        swap_rows(n, matrix, j, best);
        swap_rows(n, inverse, j, best);
        const double pivot = matrix[j * n + j];
        log_det -= log(fabs(pivot));
        for (size_t k = 0; k < n; k++) {
            matrix[j * n + k] /= pivot;
            inverse[j * n + k] /= pivot;
        }
        for (size_t i = 0; i < n; i++) {
            const double factor = -matrix[i * n + j];
            if (i != j) {
                fg_axpy(n, factor, matrix + j * n, matrix + i * n);
                fg_axpy(n, factor, inverse + j * n, inverse + i * n);
            }
        }
    }
    return log_det;
}

/* Judges by the diagonal of |inverse| |matrix|, which no change of units alters. */
static bool is_well_conditioned(size_t n, const double *matrix, const double *inverse) {
    for (size_t i = 0; i < n; i++) {
        double sum = 0;
        for (size_t j = 0; j < n; j++) {
            sum += fabs(inverse[i * n + j] * matrix[j * n + i]);
        }
        if (!(sum <= MOST_CONDITION)) {
            return false;
        }
    }
    return true;
}

static bool turn_round(size_t n, kalman_transition *transition, const double *next,
                       const double *state, const double *cov) {
    double *inverse = transition->inverse;
    double *first = transition->work;
    double *second = transition->work + n * n;
    memcpy(first, next, n * n * sizeof *first);
    transition->view.transform = inverse;
    transition->view.log_det = invert(n, first, inverse);
    if (!is_well_conditioned(n, next, inverse)) {
        return false;
    }
    fg_scale(n * n, sign_of(transition->piece, transition->piece->next), inverse);
    fg_set_product(n, n, n, inverse, FG_AS_IS, state, FG_AS_IS, first);
    unpack(n, n, first, transition->matrix.entries);
    fg_fill(2 * n * n, 0, transition->work);
    fg_multiply(n, n, n, 1, inverse, FG_AS_IS, cov, FG_AS_IS, first);
    fg_multiply(n, n, n, 1, first, FG_AS_IS, inverse, FG_TRANSPOSED, second);
    unpack(n, n, second, transition->cov);
    symmetrise(n, transition->cov);
    return true;
}

FG_INLINE bool move_transition(size_t n, kalman_model *model, bool anew) {
    kalman_transition *transition = &model->transition;
    const fg_piece *link = transition->piece;
    if (!anew && is_uniform(link)) {
        return true;
    }
    const fg_form *form = &link->plate->form;
    const size_t row = model->step - link->first;
    const double *state = fg_row(form->ports[link->state].matrix, row);
    const double *cov = fg_row(form->cov, row);
    model->changed = true;
    if (form->child == link->next) {
        transition->view.transform = NULL;
        transition->view.log_det = 0;
        unpack(n, n, state, transition->matrix.entries);
        if (anew || form->cov.stride != 0) {
            unpack(n, n, cov, transition->cov);
        }
    } else if (form->height != n ||
               !turn_round(n, transition, fg_row(form->ports[link->next].matrix, row), state,
                           cov)) {
        return false;
    }
    if (sign_of(link, link->state) > 0) {
        scale(n * padded(n), -1, transition->matrix.entries, transition->matrix.entries);
    }
    transpose(n, transition->matrix.entries, transition->transposed.entries);
    const bool lasts = form->ports[link->state].matrix.stride == 0 && form->child == link->next;
    if (anew || !lasts) {
        list_entries(n, lasts, &transition->matrix);
        list_entries(n, lasts, &transition->transposed);
    }
    double *growths = transition->work;
    weigh_squares(n, &(double){1}, 0, transition->transposed.entries, growths);
    for (size_t i = 0; i < n; i++) {
        transition->variances[i] = diagonal(n, transition->cov, i);
        note_noise(model, transition->variances[i], growths[i] > 1 ? growths[i] : 1);
    }
    return true;
}

bool FG_KERNELS(fg_kalman_move_transition)(kalman_model *model, bool anew) {
    return SPECIALISED(move_transition, model->size, model, anew);
}
