/* Linear terms as whitened equations: T (matrix x - offset) is standard normal in its first rows
 * and zero in the others. A message is what is left once the other edges' unknowns have been
 * eliminated together with their cavities. */
#include "infer/bp/gaussian_terms.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "math/dense.h"

struct fg_white_term {
    const double *numbers; /* height x (unknowns + 1) */
    const double *transform;
    double log_normaliser;
    uint32_t height, soft, unknowns;
};

struct fg_term_scratch {
    double *matrix, *offset, *square; /* while whitening */
    fg_system whole;                  /* these for adjoints */
    double *solution, *multiplier, *complement, *mean, *cross;
};

/* The largest of each size, over all terms or over those with adjoints. */
typedef struct {
    size_t height, unknowns, entries, edges;
} extent;

/* A run of a term's edges. */
typedef struct {
    uint32_t first, end;
    size_t at; /* of the first one's cavity and message, among the term's */
} span;

size_t fg_gaussian_width(size_t size) {
    return sizeof(fg_gaussian_message) / sizeof(double) + size * (size + 1);
}

static size_t size_at(const fg_gaussian_terms *self, uint32_t edge) {
    return self->component->network->sizes[self->component->network->edge_node[edge]];
}

static span edges_of(const fg_gaussian_terms *self, uint32_t term) {
    const uint32_t *first_edge = self->component->network->first_edge;
    return (span){first_edge[term], first_edge[term + 1], 0};
}

static void extend(extent *most, const struct fg_white_term *term, span edges) {
    most->height = fg_max_size(most->height, term->height);
    most->unknowns = fg_max_size(most->unknowns, term->unknowns);
    most->entries = fg_max_size(most->entries, (size_t)term->height * term->unknowns);
    most->edges = fg_max_size(most->edges, edges.end - edges.first);
}

static fg_status take_scratch(fg_gaussian_terms *self, extent all, extent learning,
                              fg_arena *arena) {
    size_t size = 0;
    for (uint32_t node = 0; node < self->component->network->node_count; node++) {
        size = fg_max_size(size, self->component->network->sizes[node]);
    }
    self->node_system = fg_system_new(arena, 2 * size, size);
    self->solution = FG_TAKE(arena, double, size *(size + 1));
    self->mean = FG_TAKE(arena, double, size);
    self->cov = FG_TAKE(arena, double, size *size);

    size_t depths = 1;
    for (size_t edges = 1; edges < all.edges; edges *= 2) {
        depths++;
    }
    self->halves = FG_TAKE(arena, fg_system, depths + 1);
    self->scratch = FG_TAKE(arena, struct fg_term_scratch, 1);
    FG_TRY(arena->status);
    for (size_t depth = 0; depth <= depths; depth++) {
        self->halves[depth] = fg_system_new(arena, all.height + size, all.unknowns);
    }
    const size_t whole = learning.unknowns + learning.height;
    *self->scratch = (struct fg_term_scratch){
        .matrix = FG_TAKE(arena, double, all.entries),
        .offset = FG_TAKE(arena, double, all.height),
        .square = FG_TAKE(arena, double, all.height *all.height),
        .whole = fg_system_new(arena, whole, whole),
        .solution = FG_TAKE(arena, double, fg_multiply_sizes(whole, whole + 1)),
        .multiplier = FG_TAKE(arena, double, learning.height),
        .complement = FG_TAKE(arena, double, learning.height *learning.height),
        .mean = FG_TAKE(arena, double, learning.unknowns),
        .cross = FG_TAKE(arena, double, learning.entries),
    };
    return arena->status;
}

/* Terms of a plate with one covariance share its transform. */
static fg_status find_transform(fg_gaussian_terms *self, uint32_t term, fg_arena *arena) {
    const fg_term *terms = self->component->network->terms;
    const fg_plate *plate = fg_plate_of(self->component, term);
    struct fg_white_term *white = &self->terms[term];
    if (term > 0 && terms[term - 1].plate == terms[term].plate && plate->form.cov.stride == 0) {
        white->transform = white[-1].transform;
        white->log_normaliser = white[-1].log_normaliser;
        white->soft = white[-1].soft;
        return FG_OK;
    }
    double *transform = FG_TAKE(arena, double, (size_t)white->height * white->height);
    FG_TRY(arena->status);
    fg_whitening whitening;
    if (!fg_whiten(white->height, fg_row(plate->form.cov, terms[term].row), transform,
                   self->scratch->square, &whitening)) {
        return FG_FAIL(&self->component->problem->context->error, FG_INVALID,
                       "the covariance of factor \"%s\" is not positive semidefinite",
                       plate->batch.factor->name);
    }
    white->transform = transform;
    white->log_normaliser = whitening.log_det - (double)whitening.rank * FG_LOG_TWO_PI / 2;
    white->soft = (uint32_t)whitening.rank;
    return FG_OK;
}

/* Row i of T times a column, which is zero if it cancels to rounding error. */
static double transformed(const struct fg_white_term *white, size_t i, const double *column,
                          size_t stride, double negligible) {
    double sum = 0;
    double reach = 0;
    for (size_t k = 0; k < white->height; k++) {
        const double part = white->transform[i * white->height + k] * column[k * stride];
        sum += part;
        reach += fabs(part);
    }
    return fabs(sum) > negligible * reach ? sum : 0;
}

static fg_status whiten_term(fg_gaussian_terms *self, uint32_t term, double exponent,
                             fg_arena *arena) {
    struct fg_white_term *white = &self->terms[term];
    const size_t n = white->unknowns;
    FG_TRY(find_transform(self, term, arena));
    double *numbers = FG_TAKE(arena, double, white->height *(n + 1));
    FG_TRY(arena->status);
    fg_term_rows(self->component, term, self->scratch->matrix, self->scratch->offset);
    for (size_t i = 0; i < white->height; i++) {
        const double negligible = i < white->soft ? 0 : FG_CANCELLED_SHARE;
        for (size_t j = 0; j < n; j++) {
            numbers[i * (n + 1) + j] =
                transformed(white, i, self->scratch->matrix + j, n, negligible);
        }
        numbers[i * (n + 1) + n] = transformed(white, i, self->scratch->offset, 1, negligible);
    }
    fg_scale(white->soft * (n + 1), sqrt(exponent), numbers);
    white->numbers = numbers;
    return FG_OK;
}

fg_status fg_gaussian_open(const fg_component *component, const double *exponents, fg_arena *arena,
                           float *work, void **opened) {
    const uint32_t count = component->network->term_count;
    fg_gaussian_terms *self = *opened = FG_TAKE(arena, fg_gaussian_terms, 1);
    struct fg_white_term *terms = FG_ZEROS(arena, struct fg_white_term, count);
    FG_TRY(arena->status);
    *self = (fg_gaussian_terms){.component = component, .terms = terms};
    extent all = {0};
    extent learning = {0};
    for (uint32_t term = 0; term < count; term++) {
        const fg_form *form = &fg_plate_of(component, term)->form;
        const span edges = edges_of(self, term);
        terms[term].height = (uint32_t)form->height;
        for (uint32_t edge = edges.first; edge < edges.end; edge++) {
            terms[term].unknowns += (uint32_t)size_at(self, edge);
        }
        extend(&all, &terms[term], edges);
        if (fg_wants_adjoints(form)) {
            extend(&learning, &terms[term], edges);
        }
        const float n = (float)terms[term].unknowns;
        work[term] = 100 + 4 * n * n * ((float)form->height + n / (float)(edges.end - edges.first));
    }
    FG_TRY(take_scratch(self, all, learning, arena));
    for (uint32_t term = 0; term < count; term++) {
        FG_TRY(fg_spend(component->problem->context, work[term] / 2));
        FG_TRY(whiten_term(self, term, exponents ? exponents[term] : 1, arena));
    }
    return FG_OK;
}

static fg_system *load_term(fg_system *system, const struct fg_white_term *white, size_t unknowns) {
    const size_t n = white->unknowns;
    fg_system_clear(system, unknowns);
    for (size_t i = 0; i < white->height; i++) {
        const double *row = white->numbers + i * (n + 1);
        fg_system_add(system, i >= white->soft, 1, row, 0, n, row[n]);
    }
    return system;
}

/* Integrates out a span's unknowns, which start at `first`, against their cavities. Unless it is
 * NULL, *log_mass gains the log of the constant that comes out. */
static void integrate(const fg_gaussian_terms *self, fg_system *system, span edges, size_t first,
                      const double *cavities, double *log_mass) {
    const size_t height = system->count;
    for (uint32_t edge = edges.first; edge < edges.end; edge++) {
        const size_t size = size_at(self, edge);
        fg_system_add_message(system, (const fg_gaussian_message *)(cavities + edges.at), first,
                              size);
        const size_t rank = fg_system_eliminate(system, first, first + size);
        if (log_mass) {
            *log_mass += rank < size ? INFINITY : fg_system_log_volume(system);
        }
        fg_system_drop_settled(system);

        /* A cavity's equations are independent, so only rounding could leave more than this. */
        system->count = fg_min_size(system->count, height);
        first += size;
        edges.at += fg_gaussian_width(size);
    }
}

/* `to` becomes `from`, as a system in `size` of its unknowns alone. */
static void copy_part(const fg_system *from, size_t first, size_t size, fg_system *to) {
    fg_system_clear(to, size);
    for (size_t i = 0; i < from->count; i++) {
        const double *row = fg_system_row(from, i);
        fg_system_add(to, from->equations[i].hard, 1, row + first, 0, size, row[from->unknowns]);
        to->equations[i].reach = from->equations[i].reach;
    }
}

/* Sends along a span, given the system in its unknowns. Each half is integrated out once for all
 * the edges of the other, so k edges cost k^2 and not k^3. */
static bool send_along(fg_gaussian_terms *self, fg_system *system, span edges,
                       const double *cavities, double *messages) {
    if (edges.end - edges.first == 1) {
        return fg_system_to_message(system, (fg_gaussian_message *)(messages + edges.at), NULL);
    }
    const span left = {edges.first, edges.first + (edges.end - edges.first) / 2, edges.at};
    span right = {left.end, edges.end, edges.at};
    size_t split = 0;
    for (uint32_t edge = left.first; edge < left.end; edge++) {
        split += size_at(self, edge);
        right.at += fg_gaussian_width(size_at(self, edge));
    }
    fg_system *spare = self->halves;
    copy_part(system, 0, system->unknowns, spare);
    integrate(self, spare, right, split, cavities, NULL);
    copy_part(spare, 0, split, system + 1);
    if (!send_along(self, system + 1, left, cavities, messages)) {
        return false;
    }
    integrate(self, system, left, 0, cavities, NULL);
    copy_part(system, split, system->unknowns - split, system + 1);
    return send_along(self, system + 1, right, cavities, messages);
}

bool fg_gaussian_send(void *opened, uint32_t term, const double *cavities, double *messages) {
    fg_gaussian_terms *self = opened;
    const struct fg_white_term *white = &self->terms[term];
    return send_along(self, load_term(&self->halves[1], white, white->unknowns),
                      edges_of(self, term), cavities, messages);
}

double fg_gaussian_weigh_term(void *opened, uint32_t term, const double *cavities) {
    fg_gaussian_terms *self = opened;
    const struct fg_white_term *white = &self->terms[term];
    fg_system *system = load_term(self->halves, white, white->unknowns);
    double log_mass = white->log_normaliser;
    integrate(self, system, edges_of(self, term), 0, cavities, &log_mass);
    const double log_rest = fg_system_log_remainder(system);
    return log_rest == -INFINITY ? log_rest : log_mass + log_rest;
}

void fg_gaussian_transfer(void *opened, uint32_t term, bool ahead, const double *cavity,
                          double *scratch, double *matrix) {
    fg_gaussian_terms *self = opened;
    const size_t n = self->terms[term].unknowns;
    const size_t rows = size_at(self, edges_of(self, term).first + ahead);
    const size_t columns = n - rows;
    const size_t first = ahead ? columns : 0;
    fg_system *system = load_term(self->halves, &self->terms[term], n);
    fg_system_add_message(system, (const fg_gaussian_message *)cavity, first, rows);
    fg_system_eliminate(system, first, first + rows);
    fg_system_solve(system, scratch);
    for (size_t i = 0; i < rows; i++) {
        memcpy(matrix + i * columns, scratch + (first + i) * (n + 1) + (ahead ? 0 : rows),
               columns * sizeof *matrix);
    }
}

/* Let the offset move by d, and eliminate x. What is left, R d = e, is the term's mass as a
 * function of d, so u = R' e and D = R' R; and inverse(cov) Cov(r, x) is how E[x] moves with d.
 * Nothing inverts cov. */
void fg_gaussian_give_adjoints(void *opened, uint32_t term, const double *cavities) {
    fg_gaussian_terms *self = opened;
    const struct fg_white_term *white = &self->terms[term];
    struct fg_term_scratch *out = self->scratch;
    const size_t n = white->unknowns;
    const size_t h = white->height;
    fg_system *system = load_term(&out->whole, white, n + h);
    for (size_t i = 0; i < h; i++) {
        fg_axpy(h, -1, white->transform + i * h, fg_system_row(system, i) + n);
    }
    const span edges = edges_of(self, term);
    for (size_t edge = edges.first, first = 0; edge < edges.end; edge++) {
        const size_t size = size_at(self, (uint32_t)edge);
        fg_system_add_message(system, (const fg_gaussian_message *)cavities, first, size);
        cavities += fg_gaussian_width(size);
        first += size;
    }
    fg_system_eliminate(system, 0, n);
    fg_system_solve(system, out->solution);

    fg_fill(h, 0, out->multiplier);
    fg_fill(h * h, 0, out->complement);
    for (size_t i = system->settled; i < system->count; i++) {
        const double *row = fg_system_row(system, i) + n;
        fg_axpy(h, row[h], row, out->multiplier);
        fg_multiply(h, h, 1, 1, row, FG_AS_IS, row, FG_AS_IS, out->complement);
    }
    for (size_t j = 0; j < n; j++) {
        const double *sources = out->solution + j * (n + h + 1) + n;
        out->mean[j] = sources[h];
        for (size_t i = 0; i < h; i++) {
            out->cross[i * n + j] = sources[i];
        }
    }
    fg_term_adjoints(
        self->component, term,
        &(fg_linear_posterior){out->multiplier, out->complement, out->mean, out->cross});
}
