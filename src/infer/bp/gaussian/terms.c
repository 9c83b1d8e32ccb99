/* A message is what is left of a term's equations (whitening.h) once the other edges' unknowns have
 * been eliminated together with their cavities. */
#include "infer/bp/gaussian/terms.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/bp/gaussian/scalars.h"
#include "math/dense.h"

/* For adjoints. */
struct fg_term_scratch {
    fg_system whole;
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

static size_t size_at(const fg_gaussian_terms *self, uint32_t edge) {
    return self->component->network->sizes[self->component->network->edge_node[edge]];
}

static span edges_of(const fg_gaussian_terms *self, uint32_t term) {
    const uint32_t *first_edge = self->component->network->first_edge;
    return (span){first_edge[term], first_edge[term + 1], 0};
}

static void extend(extent *most, size_t height, size_t unknowns, span edges) {
    most->height = fg_max_size(most->height, height);
    most->unknowns = fg_max_size(most->unknowns, unknowns);
    most->entries = fg_max_size(most->entries, height * unknowns);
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
        .whole = fg_system_new(arena, whole, whole),
        .solution = FG_TAKE(arena, double, fg_multiply_sizes(whole, whole + 1)),
        .multiplier = FG_TAKE(arena, double, learning.height),
        .complement = FG_TAKE(arena, double, learning.height *learning.height),
        .mean = FG_TAKE(arena, double, learning.unknowns),
        .cross = FG_TAKE(arena, double, learning.entries),
    };
    return arena->status;
}

fg_status fg_gaussian_open(const fg_component *component, const double *exponents, fg_arena *arena,
                           void **opened) {
    fg_gaussian_terms *self = *opened = FG_TAKE(arena, fg_gaussian_terms, 1);
    FG_TRY(arena->status);
    *self = (fg_gaussian_terms){.component = component};
    extent all = {0};
    extent learning = {0};
    for (uint32_t term = 0; term < component->network->term_count; term++) {
        const fg_form *form = &fg_plate_of(component, term)->form;
        const size_t unknowns = fg_term_unknowns(component->network, term);
        extend(&all, form->height, unknowns, edges_of(self, term));
        if (fg_wants_adjoints(form)) {
            extend(&learning, form->height, unknowns, edges_of(self, term));
        }
    }
    FG_TRY(take_scratch(self, all, learning, arena));
    FG_TRY(fg_whitener_open(component, exponents, all.height, all.entries, arena, &self->whitener));
    return exponents ? fg_gaussian_keep(self, arena) : FG_OK;
}

fg_status fg_gaussian_keep(void *opened, fg_arena *arena) {
    return fg_whitener_keep(&((fg_gaussian_terms *)opened)->whitener, arena);
}

double fg_gaussian_work(const fg_component *component, uint32_t term) {
    const uint32_t *edges = &component->network->first_edge[term];
    const double n = (double)fg_term_unknowns(component->network, term);
    const double height = (double)fg_plate_of(component, term)->form.height;
    return 50 + 4 * n * n * (height + n / (edges[1] - edges[0]));
}

static fg_system *load_term(fg_system *system, const fg_white_term *white, size_t unknowns) {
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
        fg_system_add_message(system, cavities + edges.at, first, size);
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
        return fg_system_to_message(system, messages + edges.at, NULL);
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

/* False unless the term is one soft equation in two scalars with ordinary cavities. */
static bool send_scalars(const fg_white_term *white, span edges, const double *cavities,
                         double *messages) {
    const double *row = white->numbers;
    return white->height == 1 && white->soft == 1 && white->unknowns == 2 &&
           edges.end - edges.first == 2 &&
           fg_send_scalar(row[0], row[1], row[2], cavities + 2, messages) &&
           fg_send_scalar(row[1], row[0], row[2], cavities, messages + 2);
}

bool fg_gaussian_send(void *opened, uint32_t term, const double *cavities, double *messages) {
    fg_gaussian_terms *self = opened;
    const fg_white_term *white = fg_whiten_term(&self->whitener, term);
    return send_scalars(white, edges_of(self, term), cavities, messages) ||
           send_along(self, load_term(&self->halves[1], white, white->unknowns),
                      edges_of(self, term), cavities, messages);
}

double fg_gaussian_weigh_term(void *opened, uint32_t term, const double *cavities) {
    fg_gaussian_terms *self = opened;
    const fg_white_term *white = fg_whiten_term(&self->whitener, term);
    fg_system *system = load_term(self->halves, white, white->unknowns);
    double log_mass = fg_noise_of(&self->whitener, term)->log_normaliser;
    integrate(self, system, edges_of(self, term), 0, cavities, &log_mass);
    const double log_rest = fg_system_log_remainder(system);
    return log_rest == -INFINITY ? log_rest : log_mass + log_rest;
}

void fg_gaussian_transfer(void *opened, uint32_t term, bool ahead, const double *cavity,
                          double *scratch, double *matrix) {
    fg_gaussian_terms *self = opened;
    const fg_white_term *white = fg_whiten_term(&self->whitener, term);
    const size_t n = white->unknowns;
    const size_t rows = size_at(self, edges_of(self, term).first + ahead);
    const size_t columns = n - rows;
    const size_t first = ahead ? columns : 0;
    fg_system *system = load_term(self->halves, white, n);
    fg_system_add_message(system, cavity, first, rows);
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
    const fg_white_term *white = fg_whiten_term(&self->whitener, term);
    struct fg_term_scratch *out = self->scratch;
    const size_t n = white->unknowns;
    const size_t h = white->height;
    const double *transform = fg_noise_of(&self->whitener, term)->transform;
    fg_system *system = load_term(&out->whole, white, n + h);
    for (size_t i = 0; i < h; i++) {
        fg_axpy(h, -1, transform + i * h, fg_system_row(system, i) + n);
    }
    const span edges = edges_of(self, term);
    for (size_t edge = edges.first, first = 0; edge < edges.end; edge++) {
        const size_t size = size_at(self, (uint32_t)edge);
        fg_system_add_message(system, cavities, first, size);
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
