/* Sites as independent scalar readings.
 *
 * Diagonal noise needs no work, and a missing component just drops its reading. Correlated noise is
 * whitened over the components that are there, and since the same gaps recur, recent whitenings are
 * kept in slots chosen by the pattern of gaps. */
#include "base/memory.h"
#include "infer/kalman/algebra.h"
#include "infer/kalman/model.h"
#include "math/block.h"

enum { MOST_SLOTS = 61, SLOTS_BYTES = 2 << 20 };

/* What one site last kept in a slot. */
typedef struct {
    size_t noise_version, version;
    fg_whitening whitening;
} label;

/* Each array is shared out among the sites of a step. */
typedef struct {
    label *labels;
    bool *missing;
    double *transforms, *rows;
    kalman_reading *readings;
} slot;

typedef struct kalman_site_room {
    bool *missing;
    size_t *components;
    double *work, *rows; /* scratch */
    size_t versions;     /* given out so far */
    size_t slot_count;
    slot slots[MOST_SLOTS + 1]; /* the first is for sites without gaps, or with diagonal noise */
} kalman_site_room;

fg_status FG_KERNELS(fg_kalman_sites_init)(kalman_model *model) {
    fg_arena *arena = model->arena;
    const kalman_schedule *schedule = model->schedule;
    const size_t rows = schedule->most_rows;
    kalman_site_room *room = model->site_room = FG_ZEROS(arena, kalman_site_room, 1);
    model->sites = FG_TAKE(arena, kalman_site, schedule->most_sites);
    model->readings = FG_TAKE(arena, kalman_reading, rows);
    model->targets = FG_TAKE(arena, double, rows);
    FG_TRY(arena->status);
    room->missing = FG_ZEROS(arena, bool, rows);
    room->components = FG_TAKE(arena, size_t, rows);
    room->work = FG_TAKE(arena, double, 2 * schedule->most_entries);
    room->rows = new_vectors(arena, model->size, rows);
    const size_t bytes = (schedule->most_entries + rows * padded(model->size) + 1) * sizeof(double);
    room->slot_count = fg_min_size(MOST_SLOTS, (SLOTS_BYTES / bytes) | 1);
    return arena->status;
}

/* NULL if it is new and there is no room for it. */
static const slot *slot_at(const kalman_model *model, size_t index) {
    const kalman_schedule *schedule = model->schedule;
    fg_arena *arena = model->arena;
    slot *chosen = &model->site_room->slots[index];
    if (!chosen->labels) {
        *chosen = (slot){
            .labels = FG_ZEROS(arena, label, schedule->most_sites),
            .missing = FG_TAKE(arena, bool, schedule->most_rows),
            .transforms = FG_TAKE(arena, double, schedule->most_entries),
            .rows = new_vectors(arena, model->size, schedule->most_rows),
            .readings = FG_TAKE(arena, kalman_reading, schedule->most_rows),
        };
    }
    return arena->status == FG_OK ? chosen : NULL;
}

static void share_out_room(kalman_model *model) {
    size_t rows = 0;
    size_t entries = 0;
    model->site_count = model->stretch->site_count;
    for (size_t i = 0; i < model->site_count; i++) {
        const fg_piece *piece = model->schedule->sites[model->stretch->first_site + i];
        model->sites[i] = (kalman_site){.piece = piece,
                                        .target = model->targets + rows,
                                        .missing = model->site_room->missing + rows,
                                        .first_row = rows,
                                        .first_entry = entries};
        rows += piece->plate->form.height;
        entries += piece->plate->form.height * piece->plate->form.height;
    }
}

static kalman_reading make_reading(kalman_model *model, const double *row, double variance) {
    kalman_reading reading = {.row = row, .variance = variance, .direct = -1};
    for (size_t i = 0, entries = 0; i < model->size && entries < 2; i++) {
        if (row[i] != 0) {
            reading.direct = entries++ == 0 ? (int)i : -1;
        }
    }
    note_noise(model, variance, dot(model->size, row, row));
    model->has_exact_readings |= variance == 0 && model->stretch->end > 1;
    return reading;
}

static const double *cov_of(const kalman_model *model, const fg_piece *site) {
    return fg_row(site->plate->form.cov, model->step - site->first);
}

static const double *matrix_of(const kalman_model *model, const fg_piece *site) {
    return fg_row(site->plate->form.ports[site->state].matrix, model->step - site->first);
}

/* The two fill the site's share of a slot, from the components in its view. */
static bool whiten_noise(const kalman_model *model, const kalman_site *site, const slot *into,
                         label *mark) {
    const size_t height = site->piece->plate->form.height;
    const size_t count = site->view.count;
    const size_t *components = site->view.components;
    const double *cov = cov_of(model, site->piece);
    double *work = model->site_room->work;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < count; j++) {
            work[i * count + j] = cov[components[i] * height + components[j]];
        }
    }
    *mark = (label){.noise_version = site->noise_version};
    memcpy(into->missing + site->first_row, site->missing, height * sizeof(bool));
    return fg_whiten(count, work, into->transforms + site->first_entry, work + count * count,
                     &mark->whitening);
}

static void whiten_rows(kalman_model *model, const kalman_site *site, const slot *into,
                        label *mark) {
    const size_t n = model->size;
    const size_t count = site->view.count;
    const double *matrix = matrix_of(model, site->piece);
    double *plain = model->site_room->rows;
    double *rows = into->rows + site->first_row * padded(n);
    for (size_t j = 0; j < count; j++) {
        unpack(n, 1, matrix + site->view.components[j] * n, plain + j * padded(n));
    }
    memset(rows, 0, count * padded(n) * sizeof *rows);
    FG_KERNELS(fg_blocks).multiply(count, padded(n), count,
                                   sign_of(site->piece, site->piece->state),
                                   (fg_block_view){into->transforms + site->first_entry, count, 1},
                                   (fg_block){plain, padded(n)}, (fg_block){rows, padded(n)});
    for (size_t i = 0; i < count; i++) {
        into->readings[site->first_row + i] =
            make_reading(model, rows + i * padded(n), i < mark->whitening.rank ? 1 : 0);
    }
    mark->version = site->version;
}

static bool view_correlated(kalman_model *model, kalman_site *site) {
    const fg_form *form = &site->piece->plate->form;
    size_t pattern = 0;
    for (size_t i = 0; i < form->height; i++) {
        pattern = (2 * pattern + site->missing[i]) ^ (pattern >> 32);
    }
    const bool recurs = pattern != 0 && form->cov.stride == 0;
    const slot *kept = slot_at(model, recurs ? 1 + pattern % model->site_room->slot_count : 0);
    if (!kept) {
        return false;
    }
    label *mark = &kept->labels[site - model->sites];
    if ((mark->noise_version != site->noise_version ||
         memcmp(kept->missing + site->first_row, site->missing, form->height * sizeof(bool)) !=
             0) &&
        !whiten_noise(model, site, kept, mark)) {
        return false;
    }
    if (mark->version != site->version) {
        whiten_rows(model, site, kept, mark);
    }
    site->view.transform = kept->transforms + site->first_entry;
    site->view.log_det = mark->whitening.log_det;
    site->readings = kept->readings + site->first_row;
    return true;
}

static bool choose_view(kalman_model *model, kalman_site *site) {
    size_t *components = model->site_room->components + site->first_row;
    size_t count = 0;
    for (size_t i = 0; i < site->piece->plate->form.height; i++) {
        components[count] = i;
        count += !site->missing[i];
    }
    site->view = (kalman_view){.count = count, .components = components};
    return !site->correlated || count == 0 || view_correlated(model, site);
}

static bool is_diagonal(size_t n, const double *matrix) {
    for (size_t i = 1; i < n; i++) {
        for (size_t j = 0; j < i; j++) {
            if (matrix[i * n + j] != 0) {
                return false;
            }
        }
    }
    return true;
}

static bool read_form(kalman_model *model, kalman_site *site) {
    const size_t n = model->size;
    const size_t height = site->piece->plate->form.height;
    const double *cov = cov_of(model, site->piece);
    site->version = ++model->site_room->versions;
    if (site->noise_version == 0 || site->piece->plate->form.cov.stride != 0) {
        site->noise_version = site->version;
        site->correlated = !is_diagonal(height, cov);
    }
    if (site->correlated) {
        return true;
    }
    const slot *into = slot_at(model, 0);
    if (!into) {
        return false;
    }
    double *rows = into->rows + site->first_row * padded(n);
    kalman_reading *readings = into->readings + site->first_row;
    unpack(n, height, matrix_of(model, site->piece), rows);
    for (size_t i = 0; i < height; i++) {
        double *row = rows + i * padded(n);
        scale(n, sign_of(site->piece, site->piece->state), row, row);
        readings[i] = make_reading(model, row, cov[i * height + i]);
    }
    site->readings = readings;
    return true;
}

/* Notes which components are missing at this step, and returns whether that differs. */
static bool find_gaps(kalman_site *site, size_t step) {
    const fg_piece *piece = site->piece;
    bool differs = false;
    for (size_t i = 0; i < piece->plate->form.height; i++) {
        const bool missing = is_missing(piece, step - piece->first, i);
        differs |= missing != site->missing[i];
        site->missing[i] = missing;
    }
    return differs;
}

static void list_readings(kalman_model *model) {
    size_t count = 0;
    for (size_t i = 0; i < model->site_count; i++) {
        kalman_site *site = &model->sites[i];
        site->first_reading = count;
        for (size_t j = 0; j < site->view.count; j++) {
            model->readings[count++] =
                site->readings[site->correlated ? j : site->view.components[j]];
        }
    }
    model->reading_count = count;
}

bool FG_KERNELS(fg_kalman_move_sites)(kalman_model *model, bool anew) {
    if (anew) {
        share_out_room(model);
    }
    for (size_t i = 0; i < model->site_count; i++) {
        kalman_site *site = &model->sites[i];
        const bool new_form = anew || !(model->stretch->uniform || is_uniform(site->piece));
        if (new_form && !read_form(model, site)) {
            return false;
        }
        if (find_gaps(site, model->step) || new_form) {
            model->changed = true;
            if (!choose_view(model, site)) {
                return false;
            }
        }
    }
    if (model->changed) {
        list_readings(model);
    }
    return true;
}
