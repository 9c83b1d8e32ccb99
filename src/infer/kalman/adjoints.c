/* The adjoints of form.h, from the smoother's messages.
 *
 * Given the origin, a transition has u = r, D = N and the cross term -N A P, with the message to
 * the next step and the filtered P. A reading has D = 1 / F + k' N k and the cross term k - P N k.
 * The origin then takes U U' from D and adds U (spread of x)' to the cross term, where U is the
 * spread of u. All of it is carried from the model's rows back to the form's through their view. */
#include "base/memory.h"
#include "infer/kalman/pass.h"

/* A matrix's derivative has the product of two spreads, so it loses twice as many digits as they do
 * to an origin that is all but undetermined. This ratio of squares allows it to lose nine. */
#define MOST_CANCELLATION 1e9

/* One row of a plate. Rows that run over the state or the origin are padded. */
typedef struct {
    double *multiplier; /* u */
    double *spread;     /* U */
    double *complement; /* D - U U', packed */
    double *cross;
} term;

typedef struct kalman_adjoints {
    term seen;           /* over a view's rows */
    term link, sites;    /* over the forms' rows, site after site; kept while the step is settled */
    double *half_turned; /* a complement with one axis of each kind */
    double *next_cross;  /* the link's cross term with the next state */
    double *cov;         /* P, as it was after each reading in turn */
    double *largest;     /* of each diagonal entry of the links' D - U U', so far */
    kalman_estimate next;
    bool origin_suits_matrices;
} kalman_adjoints;

static term new_term(fg_arena *arena, size_t n, size_t rows, size_t entries) {
    return (term){new_vectors(arena, rows + 1, 1), new_vectors(arena, n, padded(rows)),
                  FG_TAKE(arena, double, entries), new_vectors(arena, n, padded(rows))};
}

static fg_status take_room(kalman_pass *pass) {
    const kalman_schedule *schedule = pass->model.schedule;
    fg_arena *arena = pass->arena;
    const size_t n = pass->model.size;
    const size_t entries = fg_max_size(schedule->most_entries, n * n);
    const kalman_adjoints room = {
        .seen = new_term(arena, n, schedule->most_rows, entries),
        .link = new_term(arena, n, n, n * n),
        .sites = new_term(arena, n, schedule->most_rows, entries),
        .half_turned = FG_TAKE(arena, double, entries),
        .next_cross = new_matrix(arena, n),
        .cov = new_matrix(arena, n),
        .largest = new_vectors(arena, n, 1),
        .next = new_estimate(arena, n),
        .origin_suits_matrices =
            FG_KERNELS(fg_kalman_origin_is_accurate)(&pass->origin, MOST_CANCELLATION),
    };
    pass->adjoints = fg_arena_copy(arena, &room, 1, sizeof room);
    return arena->status;
}

/* The view's transpose times `in`, whose entry (i, k) is at i down + k across. `out` gets a row of
 * `width` numbers for each of the form's `height` rows, zero for those that the view leaves out. */
FG_INLINE void carry_back(const kalman_view *view, size_t height, size_t width, const double *in,
                          size_t down, size_t across, double *out) {
    for (size_t k = 0; view->count < height && k < height * width; k++) {
        out[k] = 0;
    }
    for (size_t j = 0; j < view->count; j++) {
        double *row = out + view->components[j] * width;
        const size_t first = view->transform ? 0 : j;
        const size_t end = view->transform ? view->count : j + 1;
        for (size_t i = first; i < end; i++) {
            const double weight = view->transform ? view->transform[i * view->count + j] : 1;
#pragma omp simd
            for (size_t k = 0; k < width; k++) {
                row[k] = (i > first ? row[k] : 0) + weight * in[i * down + k * across];
            }
        }
    }
}

static void carry_rows_back(size_t n, const kalman_view *view, size_t height, const double *in,
                            double *out) {
    carry_back(view, height, padded(n), in, padded(n), 1, out);
}

static void carry_complement_back(const kalman_adjoints *room, const kalman_view *view,
                                  size_t height, const double *in, size_t stride, double *out) {
    if (!view->transform && view->count == height) {
        for (size_t i = 0; i < height; i++) {
            memcpy(out + i * height, in + i * stride, height * sizeof *out);
        }
        return;
    }
    carry_back(view, height, view->count, in, stride, 1, room->half_turned);
    carry_back(view, height, height, room->half_turned, 1, view->count, out);
}

/* d_matrix += u x' */
static void add_product(size_t height, size_t size, const double *multiplier, const double *x,
                        double *d_matrix) {
    for (size_t i = 0; i < height; i++) {
#pragma omp simd
        for (size_t j = 0; j < size; j++) {
            d_matrix[i * size + j] += multiplier[i] * x[j];
        }
    }
}

static void add_to_state_port(size_t n, size_t height, const term *own, const double *cross,
                              const kalman_estimate *state, double *d_matrix) {
    add_product(height, n, own->multiplier, state->mean, d_matrix);
    for (size_t i = 0; i < height; i++) {
        fg_axpy(n, 1, cross + i * padded(n), d_matrix + i * n);
        for (size_t j = 0; state->has_spread && j < n; j++) {
            d_matrix[i * n + j] +=
                dot(n, own->spread + i * padded(n), state->spread + j * padded(n));
        }
    }
}

static void add_to_cov(size_t height, const term *own, double *d_cov) {
    const double *u = own->multiplier;
    for (size_t i = 0; i < height; i++) {
        for (size_t j = 0; j < height; j += FG_WIDTH) {
            const size_t at = i * height + j;
            const size_t some = fg_some_of(height - j);
            const fg_vector twice =
                fg_load_some(own->complement + at, some, 0) - u[i] * fg_load_some(u + j, some, 0);
            fg_store_some(d_cov + at, some, fg_load_some(d_cov + at, some, 0) + twice / 2);
        }
    }
}

static void add_term(const kalman_pass *pass, const fg_piece *piece, const term *own,
                     const kalman_estimate *state) {
    const size_t n = pass->model.size;
    const fg_form *form = &piece->plate->form;
    const size_t row = pass->model.step - piece->first;
    add_to_cov(form->height, own, fg_sum_row(form->d_cov, row));
    for (size_t i = 0; form->d_offset.data && i < form->height; i++) {
        fg_sum_row(form->d_offset, row)[i] -= own->multiplier[i];
    }
    for (int index = 0; index < form->port_count; index++) {
        const fg_port *port = &form->ports[index];
        if (!port->d_matrix.data || index == form->child) {
            continue;
        }
        double *d_matrix = fg_sum_row(port->d_matrix, row);
        if (index == piece->state) {
            add_to_state_port(n, form->height, own, own->cross, state, d_matrix);
        } else if (index == piece->next) {
            add_to_state_port(n, n, own, pass->adjoints->next_cross, &pass->adjoints->next,
                              d_matrix);
        } else {
            add_product(form->height, port->size, own->multiplier,
                        fg_row(fg_port_operand(piece->plate, index)->values, row), d_matrix);
        }
    }
}

/* The next state is A x + drift + Q r, and its cross term is I - N Q - N A P A'. */
static void find_next_state(kalman_pass *pass, const kalman_smoothed *smoothed) {
    const size_t n = pass->model.size;
    const kalman_transition *transition = &pass->model.transition;
    kalman_adjoints *room = pass->adjoints;
    kalman_estimate *next = &room->next;
    combine(n, transition->drift, smoothed->posterior.mean, transition->transposed.entries,
            next->mean);
    combine(n, next->mean, smoothed->next.slope, transition->cov, next->mean);
    next->has_spread = smoothed->posterior.has_spread;
    if (next->has_spread) {
        apply_map(n, &transition->matrix, smoothed->posterior.spread, next->spread);
        multiply(n, next->spread, 1, transition->cov, smoothed->next.slope_spread, next->spread);
    }
    if (!smoothed->settled) {
        double *cross = pass->matrices[0];
        multiply(n, NULL, 1, pass->matrices[1], transition->transposed.entries, cross);
        multiply(n, cross, -1, smoothed->next.curvature, transition->cov, cross);
        for (size_t i = 0; i < n; i++) {
            cross[i * padded(n) + i] += 1;
        }
        carry_rows_back(n, &transition->view, n, cross, room->next_cross);
    }
}

/* The origin's share of a D may be all of it: in a link where a flat start has no readings yet, or
 * in the prior of a component that nothing reads. So what is left need only be right beside the
 * precision of the vaguest later reading, which this keeps. */
static void note_vaguest_reading(kalman_pass *pass) {
    const kalman_model *model = &pass->model;
    for (size_t j = 0; j < model->reading_count; j++) {
        const kalman_reading *reading = &model->readings[j];
        const double precision = dot(model->size, reading->row, reading->row) / reading->variance;
        if (isnormal(precision) && (pass->vaguest == 0 || precision < pass->vaguest)) {
            pass->vaguest = precision;
        }
    }
}

/* Or beside the later links'. But not with exact readings, as between two of them D is the inverse
 * of a link's own noise, however small. */
static bool is_link_accurate(size_t n, const double *given, const double *left,
                             const kalman_pass *pass) {
    double *largest = pass->adjoints->largest;
    const bool counts_later = !pass->model.has_exact_readings || pass->vaguest == 0;
    bool accurate = true;
    for (size_t i = 0; i < n; i++) {
        const double own = diagonal(n, left, i);
        largest[i] = own > largest[i] ? own : largest[i];
        accurate &=
            is_accurate(counts_later ? largest[i] : own, pass->vaguest, diagonal(n, given, i));
    }
    return accurate;
}

static bool learns_link(const fg_piece *link) {
    return link && (learns(link, link->state) || learns(link, link->next));
}

/* False if the origin's share cancels too much of D. */
static bool add_link(kalman_pass *pass, const kalman_smoothed *smoothed) {
    const size_t n = pass->model.size;
    const kalman_transition *transition = &pass->model.transition;
    const fg_piece *link = transition->piece;
    const kalman_message *message = &smoothed->next;
    const term *own = &pass->adjoints->link;
    carry_back(&transition->view, n, 1, message->slope, 1, 0, own->multiplier);
    const bool learns_matrix = learns_link(link);
    const double *complement = message->curvature;
    if (pass->estimate.has_spread) {
        add_square(n, complement, -1, message->slope_spread, pass->matrices[0], pass->matrices[1]);
        complement = pass->matrices[1];
    }
    if (!smoothed->settled && !is_link_accurate(n, message->curvature, complement, pass)) {
        return false;
    }
    if (pass->estimate.has_spread && learns_matrix) {
        carry_rows_back(n, &transition->view, n, message->slope_spread, own->spread);
    }
    if (!smoothed->settled) {
        carry_complement_back(pass->adjoints, &transition->view, n, complement, padded(n),
                              own->complement);
    }
    if (!smoothed->settled && learns_matrix) {
        multiply(n, NULL, 1, message->curvature, transition->matrix.entries, pass->matrices[0]);
        multiply(n, NULL, -1, pass->matrices[0], pass->estimate.cov, pass->matrices[1]);
        carry_rows_back(n, &transition->view, n, pass->matrices[1], own->cross);
    }
    if (learns(link, link->next)) {
        find_next_state(pass, smoothed);
    }
    add_term(pass, link, own, &smoothed->posterior);
    return true;
}

/* D over a site's readings. It is the covariance of their multipliers, and w, the covariance of r
 * with the j-th of them, goes back through the earlier readings as r itself does. */
static void find_complement(kalman_pass *pass, const kalman_site *site) {
    const size_t n = pass->model.size;
    const size_t count = site->view.count;
    const kalman_reading *readings = pass->model.readings + site->first_reading;
    const kalman_update *updates = pass->updates + site->first_reading;
    double *complement = pass->adjoints->seen.complement;
    double *w = pass->vectors[0];
    for (size_t j = 0; j < count; j++) {
        const double own = updates[j].precision + dot(n, updates[j].gain, updates[j].curvature);
        complement[j * count + j] = own;
        scale(n, 1, updates[j].curvature, w);
        add_scaled(n, -own, readings[j].row, w);
        for (size_t i = j; i-- > 0;) {
            const double shared = dot(n, updates[i].gain, w);
            complement[i * count + j] = complement[j * count + i] = shared;
            add_scaled(n, -shared, readings[i].row, w);
        }
    }
}

/* The cross terms of all the step's readings, undoing their updates of P from the last one back. */
static void find_crosses(kalman_pass *pass) {
    const size_t n = pass->model.size;
    kalman_adjoints *room = pass->adjoints;
    copy_matrix(n, pass->estimate.cov, room->cov);
    for (size_t j = pass->model.reading_count; j-- > 0;) {
        const kalman_update *update = &pass->updates[j];
        scale(n, -1, update->curvature, pass->vectors[0]);
        combine(n, update->gain, pass->vectors[0], room->cov, room->seen.cross + j * padded(n));
        add_outer(n, update->variance, update->gain, update->gain, room->cov);
    }
}

/* Takes U U' from a site's D. False if that cancels too much of it. */
static bool take_origins_share(const kalman_pass *pass, const kalman_site *site) {
    const size_t n = pass->model.size;
    const size_t count = site->view.count;
    const kalman_reading *readings = pass->model.readings + site->first_reading;
    const kalman_update *updates = pass->updates + site->first_reading;
    const term *seen = &pass->adjoints->seen;
    for (size_t i = 0; i < count; i++) {
        const double *spread = updates[i].multiplier_spread;
        double *row = seen->complement + i * count;
        const double given = row[i];
        for (size_t j = 0; j < count; j++) {
            row[j] -= dot(n, spread, updates[j].multiplier_spread);
        }
        const double squared_length = dot(n, readings[i].row, readings[i].row);
        if (!is_accurate(row[i] * squared_length, pass->vaguest, given * squared_length)) {
            return false;
        }
        scale(n, 1, spread, seen->spread + i * padded(n));
    }
    return true;
}

/* False likewise. */
static bool add_site(kalman_pass *pass, const kalman_site *site, const term *own,
                     const kalman_smoothed *smoothed) {
    const size_t n = pass->model.size;
    const size_t height = site->piece->plate->form.height;
    const kalman_view *view = &site->view;
    const kalman_update *updates = pass->updates + site->first_reading;
    const term *seen = &pass->adjoints->seen;
    for (size_t j = 0; j < view->count; j++) {
        seen->multiplier[j] = updates[j].multiplier;
    }
    carry_back(view, height, 1, seen->multiplier, 1, 0, own->multiplier);
    if (!smoothed->settled) {
        find_complement(pass, site);
        if (pass->estimate.has_spread && !take_origins_share(pass, site)) {
            return false;
        }
        carry_complement_back(pass->adjoints, view, height, seen->complement, view->count,
                              own->complement);
    }
    if (!smoothed->settled && learns(site->piece, site->piece->state)) {
        carry_rows_back(n, view, height, seen->cross + site->first_reading * padded(n), own->cross);
        if (pass->estimate.has_spread) {
            carry_rows_back(n, view, height, seen->spread, own->spread);
        }
    }
    add_term(pass, site->piece, own, &smoothed->posterior);
    return true;
}

static bool learns_any_reading(const kalman_model *model) {
    for (size_t i = 0; i < model->site_count; i++) {
        if (learns(model->sites[i].piece, model->sites[i].piece->state)) {
            return true;
        }
    }
    return false;
}

fg_status FG_KERNELS(fg_kalman_add_adjoints)(kalman_pass *pass, const kalman_smoothed *smoothed) {
    const kalman_model *model = &pass->model;
    if (!pass->adjoints) {
        FG_TRY(take_room(pass));
    }
    const fg_piece *link = model->transition.piece;
    if (pass->estimate.has_spread && !pass->adjoints->origin_suits_matrices &&
        (learns_link(link) || learns_any_reading(model))) {
        return fg_kalman_decline(pass, "a matrix's derivative loses too many digits");
    }
    bool accurate = !link || !fg_wants_adjoints(&link->plate->form) || add_link(pass, smoothed);
    if (!smoothed->settled && learns_any_reading(model)) {
        find_crosses(pass);
    }
    term own = pass->adjoints->sites;
    for (size_t i = 0; i < model->site_count; i++) {
        const kalman_site *site = &model->sites[i];
        const fg_form *form = &site->piece->plate->form;
        if (fg_wants_adjoints(form) && site->view.count > 0) {
            accurate &= add_site(pass, site, &own, smoothed);
        }
        own.complement += form->height * form->height;
        own.cross += form->height * padded(model->size);
    }
    if (accurate && !smoothed->settled) {
        note_vaguest_reading(pass);
    }
    return accurate ? FG_OK : fg_kalman_decline(pass, "a derivative loses too many digits");
}
