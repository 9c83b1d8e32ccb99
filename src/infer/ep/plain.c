#include "infer/ep/plain.h"

#include "base/memory.h"
#include "factors/residual.h"
#include "infer/lower.h"

enum { BLOCK = 256, WORK_PER_ROW = 50 };

fg_status fg_lower_plain(const fg_projection *projection, fg_projected_rows rows, fg_arena *arena,
                         fg_plate *plate) {
    fg_projection *plain = fg_arena_copy(arena, projection, 1, sizeof *plain);
    const fg_factor *factor = fg_without_robustness(&projection->factor, arena);
    rows.outcome = FG_ZEROS(arena, double, projection->factor.arguments->size);
    FG_TRY(arena->status);
    plain->factor = *factor;
    return fg_lower_projected(plain, rows, arena, plate);
}

static fg_status read_block(const fg_site_group *group, size_t first, size_t count,
                            fg_arena *scratch, double *peaks) {
    uint32_t rows[BLOCK];
    double s[2 * BLOCK];
    for (size_t i = 0; i < 2 * count; i++) {
        rows[i / 2] = (uint32_t)(first + i / 2);
        s[i] = (double)(i % 2);
    }
    fg_plate plate;
    FG_TRY(fg_lower_plain(&group->projection, (fg_projected_rows){rows, count, 2, s, NULL}, scratch,
                          &plate));
    for (size_t i = 0; i < 2 * count; i += 2) {
        double start, end;
        fg_find_residual(&plate.batch, &plate.form, i, &start, NULL);
        fg_find_residual(&plate.batch, &plate.form, i + 1, &end, NULL);
        const double slope = end - start;
        peaks[i] = slope == 0 ? 0 : -start / slope;
        peaks[i + 1] = slope * slope / *fg_row(plate.form.cov, i);
    }
    return FG_OK;
}

fg_status fg_find_plain_sites(const fg_ep_model *model, const fg_site_group *group, double *peaks) {
    for (size_t first = 0; first < fg_site_count(group); first += BLOCK) {
        const size_t count = fg_min_size(BLOCK, fg_site_count(group) - first);
        FG_TRY(fg_spend(model->context, WORK_PER_ROW * (double)count));
        fg_arena scratch;
        fg_arena_init(&scratch, model->context);
        const fg_status status = read_block(group, first, count, &scratch, peaks + 2 * first);
        fg_arena_free(&scratch);
        FG_TRY(status);
    }
    return FG_OK;
}
