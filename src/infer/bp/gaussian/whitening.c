#include "infer/bp/gaussian/whitening.h"

#include <math.h>

#include "infer/bp/gaussian/equations.h"
#include "math/dense.h"

/* False if the covariance is not positive semidefinite. */
static bool find_noise(fg_whitener *self, uint32_t term) {
    const fg_form *form = &fg_plate_of(self->component, term)->form;
    const double *cov = fg_row(form->cov, fg_network_term(self->component->network, term).row);
    fg_white_noise *noise = &self->noise;
    if (noise->cov == cov && noise->height == form->height) {
        return true;
    }
    fg_whitening whitening;
    if (!fg_whiten(form->height, cov, noise->transform, self->square, &whitening)) {
        return false;
    }
    *noise = (fg_white_noise){cov, form->height, whitening.rank, noise->transform,
                              whitening.log_det - (double)whitening.rank * FG_LOG_TWO_PI / 2};
    return true;
}

const fg_white_noise *fg_noise_of(fg_whitener *whitener, uint32_t term) {
    find_noise(whitener, term);
    return &whitener->noise;
}

/* Row i of T times a column, which is zero if it cancels to rounding error. */
static double transformed(const fg_white_noise *noise, size_t i, const double *column,
                          size_t stride, double negligible) {
    double sum = 0;
    double reach = 0;
    for (size_t k = 0; k < noise->height; k++) {
        const double part = noise->transform[i * noise->height + k] * column[k * stride];
        sum += part;
        reach += fabs(part);
    }
    return fabs(sum) > negligible * reach ? sum : 0;
}

const fg_white_term *fg_whiten_term(fg_whitener *whitener, uint32_t term) {
    if (whitener->kept) {
        return &whitener->kept[term];
    }
    const fg_white_noise *noise = fg_noise_of(whitener, term);
    const size_t n = fg_term_unknowns(whitener->component->network, term);
    fg_term_rows(whitener->component, term, whitener->matrix, whitener->offset);
    for (size_t i = 0; i < noise->height; i++) {
        const double negligible = i < noise->soft ? 0 : FG_CANCELLED_SHARE;
        double *row = whitener->numbers + i * (n + 1);
        for (size_t j = 0; j < n; j++) {
            row[j] = transformed(noise, i, whitener->matrix + j, n, negligible);
        }
        row[n] = transformed(noise, i, whitener->offset, 1, negligible);
    }
    if (whitener->exponents) {
        fg_scale(noise->soft * (n + 1), sqrt(whitener->exponents[term]), whitener->numbers);
    }
    whitener->last = (fg_white_term){whitener->numbers, (uint32_t)noise->height,
                                     (uint32_t)noise->soft, (uint32_t)n};
    return &whitener->last;
}

static fg_status spend_on(const fg_component *component, uint32_t term, size_t columns) {
    const double height = (double)fg_plate_of(component, term)->form.height;
    return fg_spend(component->problem->context, 10 + height * height * (double)columns);
}

fg_status fg_whitener_keep(fg_whitener *whitener, fg_arena *arena) {
    const fg_network *network = whitener->component->network;
    if (whitener->kept) {
        return FG_OK;
    }
    fg_white_term *kept = FG_TAKE(arena, fg_white_term, network->term_count);
    FG_TRY(arena->status);
    for (uint32_t term = 0; term < network->term_count; term++) {
        kept[term] = *fg_whiten_term(whitener, term);
        const size_t columns = (size_t)kept[term].unknowns + 1;
        FG_TRY(spend_on(whitener->component, term, columns));
        kept[term].numbers =
            fg_arena_copy(arena, kept[term].numbers, kept[term].height * columns, sizeof(double));
        FG_TRY(arena->status);
    }
    whitener->kept = kept;
    return FG_OK;
}

fg_status fg_whitener_open(const fg_component *component, const double *exponents, size_t height,
                           size_t entries, fg_arena *arena, fg_whitener *whitener) {
    *whitener = (fg_whitener){.component = component,
                              .exponents = exponents,
                              .noise.transform = FG_TAKE(arena, double, height *height),
                              .numbers = FG_TAKE(arena, double, entries + height),
                              .matrix = FG_TAKE(arena, double, entries),
                              .offset = FG_TAKE(arena, double, height),
                              .square = FG_TAKE(arena, double, height *height)};
    FG_TRY(arena->status);
    for (uint32_t term = 0; term < component->network->term_count; term++) {
        FG_TRY(spend_on(component, term, 1));
        if (!find_noise(whitener, term)) {
            return FG_FAIL(&component->problem->context->error, FG_INVALID,
                           "the covariance of factor \"%s\" is not positive semidefinite",
                           fg_plate_of(component, term)->batch.factor->name);
        }
    }
    return FG_OK;
}
