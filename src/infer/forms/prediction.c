#include "infer/forms/prediction.h"

#include "math/dense.h"
#include "math/mixture.h"

static size_t size_of(const fg_plate *plate) {
    return plate->batch.factor->arguments[plate->form.integrated - 1].size;
}

/* A form that has its counts all on one entry predicts that entry's. An enumerated table has a part
 * for each, with that one entry. */
fg_status fg_predict_entries(fg_context *context, const fg_plate *plate, size_t row,
                             fg_arena *scratch, double **moments) {
    const size_t entries = plate->form.size, size = size_of(plate);
    double *counts = FG_ZEROS(scratch, double, entries);
    *moments = FG_TAKE(scratch, double, entries *size *(1 + size));
    FG_TRY(scratch->status);
    for (size_t entry = 0; entry < entries; entry++) {
        const fg_plate *source = plate->parts ? &plate->parts[entry] : plate;
        double *mean = *moments + entry * size * (1 + size);
        fg_form sure = source->form;
        sure.counts = (fg_sums){plate->parts ? counts + entry : counts, 0};
        counts[entry] = 1;
        FG_TRY(plate->batch.factor->type->predict(context, &source->batch, &sure, row, scratch,
                                                  mean, mean + size));
        counts[entry] = 0;
    }
    return FG_OK;
}

fg_status fg_predict_row(fg_context *context, const fg_plate *plate, size_t row, fg_arena *scratch,
                         double *mean, double *cov) {
    const size_t size = size_of(plate);
    FG_TRY(fg_spend(context, (double)(plate->form.size * size * size) + 200));
    if (!plate->parts) {
        return plate->batch.factor->type->predict(context, &plate->batch, &plate->form, row,
                                                  scratch, mean, cov);
    }
    double *moments;
    FG_TRY(fg_predict_entries(context, plate, row, scratch, &moments));
    const double *weights = fg_sum_row(plate->form.counts, row);
    fg_fill(size, 0, mean);
    fg_fill(size * size, 0, cov);
    double total = 0;
    for (size_t entry = 0; entry < plate->form.size; entry++, moments += size * (1 + size)) {
        if (weights[entry] > 0) {
            total += weights[entry];
            fg_mix_moments(size, weights[entry] / total, moments, moments + size, size, mean, cov);
        }
    }
    return FG_OK;
}
