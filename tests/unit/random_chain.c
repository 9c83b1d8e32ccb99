#include "random_chain.h"

#include <math.h>

#include "base/memory.h"
#include "base/random.h"
#include "math/dense.h"
#include "support.h"

enum { CHILD, GIVEN, CONTROL, MOST_PORTS, CONTROL_SIZE = 2 };

typedef struct {
    chain_recipe recipe;
    fg_random random;
    fg_problem *problem;
} builder;

static double *normals(builder *self, size_t count, double scale) {
    double *numbers = FG_TAKE(&arena, double, count);
    for (size_t i = 0; i < count; i++) {
        numbers[i] = scale * fg_random_normal(&self->random);
    }
    return numbers;
}

/* Each row is `diagonal` times the identity, plus noise. */
static fg_rows matrices(builder *self, size_t rows, size_t height, size_t width, double diagonal,
                        double noise) {
    const bool varying = self->recipe.varying && noise != 0;
    double *numbers = normals(self, (varying ? rows : 1) * height * width, noise);
    for (size_t i = 0; i < (varying ? rows : 1) * height; i++) {
        numbers[i * width + i % height % width] += diagonal;
    }
    return (fg_rows){numbers, varying ? height * width : 0};
}

/* A rank of 0 gives the identity. Roots are in eighths, so that a singular product is exactly so.
 */
static fg_rows covariances(builder *self, size_t rows, size_t size, size_t rank, double scale) {
    const size_t count = self->recipe.varying ? rows : 1;
    double *numbers = FG_ZEROS(&arena, double, count *size *size);
    for (size_t row = 0; row < count; row++) {
        double *cov = numbers + row * size * size;
        double *root = normals(self, size * rank, 4);
        for (size_t i = 0; i < size * rank; i++) {
            root[i] = (floor(root[i]) + 0.5) / 8;
        }
        fg_multiply(size, size, rank, 1, root, FG_AS_IS, root, FG_TRANSPOSED, cov);
        for (size_t i = 0; i < size * size; i++) {
            cov[i] = scale * (cov[i] + (i % (size + 1) == 0 && rank != 1));
        }
    }
    return (fg_rows){numbers, self->recipe.varying ? size * size : 0};
}

static fg_sums sums_for(const builder *self, fg_rows rows, size_t count, size_t size) {
    return self->recipe.adjoints
               ? (fg_sums){FG_ZEROS(&arena, double, (rows.stride ? count : 1) * size), rows.stride}
               : (fg_sums){0};
}

static fg_state *add_state(builder *self, size_t size) {
    const size_t count = self->recipe.steps;
    const fg_variable variable = {.name = "x", .count = count, .size = size};
    fg_state *state = &self->problem->states[self->problem->state_count++];
    *state = (fg_state){
        .variable = fg_arena_copy(&arena, &variable, 1, sizeof variable),
        .marginals = {.count = count,
                      .mean = FG_ZEROS(&arena, double, count *size),
                      .cov = FG_ZEROS(&arena, double, count *size *size)},
    };
    return state;
}

/* `ports` has the matrices of the child and, unless it is a prior, of what is given. */
static const fg_plate *add_plate(builder *self, size_t first, size_t rows, const fg_state *child,
                                 const fg_rows *ports, fg_rows cov) {
    const size_t height = child->variable->size;
    const size_t sizes[] = {height, self->recipe.size, CONTROL_SIZE};
    fg_argument *arguments = FG_ZEROS(&arena, fg_argument, MOST_PORTS);
    fg_operand *operands = FG_ZEROS(&arena, fg_operand, MOST_PORTS);
    const fg_factor factor = {.arguments = arguments};
    fg_plate *plate = &self->problem->plates[self->problem->plate_count++];
    fg_form *form = &plate->form;
    plate->batch = (fg_batch){fg_arena_copy(&arena, &factor, 1, sizeof factor), rows, operands};
    *form = (fg_form){.kind = FG_FORM_LINEAR,
                      .ports = FG_ZEROS(&arena, fg_port, MOST_PORTS),
                      .port_count = !ports[GIVEN].data ? 1 : 2 + self->recipe.controlled,
                      .child = CHILD,
                      .height = height,
                      .offset = matrices(self, rows, height, 1, 0, 1),
                      .cov = cov};
    form->d_offset = sums_for(self, form->offset, rows, height);
    form->d_cov = sums_for(self, cov, rows, height * height);
    for (int i = 0; i < form->port_count; i++) {
        const fg_rows matrix =
            i == CONTROL ? matrices(self, rows, height, CONTROL_SIZE, 0, 1) : ports[i];
        form->ports[i] = (fg_port){.argument = i,
                                   .size = sizes[i],
                                   .matrix = matrix,
                                   .d_matrix = sums_for(self, matrix, rows, height * sizes[i]),
                                   .learns = true};
    }
    arguments[CHILD] = (fg_argument){
        .source = FG_FROM_VARIABLE,
        .reference = {.variable = (uint32_t)(child - self->problem->states),
                      .count = rows,
                      .start = (int32_t)first,
                      .step = 1},
    };
    if (child->values) {
        operands[CHILD].values = (fg_rows){child->values + first * height, height};
    }
    const double *known = self->problem->states->values;
    if (known && form->port_count > GIVEN) {
        const size_t given = child == self->problem->states ? first - 1 : first;
        operands[GIVEN].values = (fg_rows){known + given * sizes[GIVEN], sizes[GIVEN]};
    }
    operands[CONTROL].values = (fg_rows){normals(self, rows * CONTROL_SIZE, 1), CONTROL_SIZE};
    return plate;
}

static fg_piece make_prior(builder *self) {
    const size_t n = self->recipe.size;
    const fg_rows ports[] = {matrices(self, 1, n, n, 1, 0), {0}};
    const fg_rows cov = covariances(self, 1, n, self->recipe.direct ? 0 : 2, self->recipe.prior);
    return (fg_piece){add_plate(self, 0, 1, self->problem->states, ports, cov), 0, CHILD, -1, -1};
}

static fg_piece make_link(builder *self, size_t first, size_t rows) {
    const chain_recipe *recipe = &self->recipe;
    const size_t n = recipe->size;
    const double spread = 0.5 / sqrt((double)n);
    const fg_rows ports[] = {
        matrices(self, rows, n, n, 1, recipe->undirected ? spread / 4 : 0),
        matrices(self, rows, n, n, recipe->decay ? -recipe->decay / 2 : -1, recipe->decay * spread),
    };
    for (size_t i = n; recipe->sparse && i < n * n; i++) {
        ((double *)ports[GIVEN].data)[i] = i / n == i % n + 1 ? -1 : 0;
    }
    const fg_rows cov = covariances(self, rows, n, recipe->singular ? 1 : 2, recipe->process);
    const fg_plate *plate = add_plate(self, first + 1, rows, self->problem->states, ports, cov);
    self->problem->plates[self->problem->plate_count - 1].form.child =
        recipe->undirected ? -1 : CHILD;
    return (fg_piece){plate, first, GIVEN, CHILD, -1};
}

static fg_piece make_site(builder *self, size_t first, size_t rows, const fg_state *leaf) {
    const chain_recipe *recipe = &self->recipe;
    const size_t height = recipe->height;
    const fg_rows ports[] = {
        matrices(self, rows, height, height, 1, 0),
        matrices(self, rows, height, recipe->size, -1, recipe->direct ? 0 : 1),
    };
    const fg_rows cov = covariances(self, rows, height, recipe->direct ? 0 : 2, recipe->noise);
    return (fg_piece){add_plate(self, first, rows, leaf, ports, cov), first, GIVEN, -1, CHILD};
}

static void add_leaf(builder *self) {
    const chain_recipe *recipe = &self->recipe;
    fg_state *leaf = add_state(self, recipe->height);
    double *values = normals(self, recipe->steps * recipe->height, 2);
    leaf->values = values;
    for (size_t i = 0; i < recipe->steps * recipe->height; i++) {
        const size_t step = i / recipe->height;
        if (fg_random_uniform(&self->random) < recipe->missing ||
            (step >= recipe->gap_first && step < recipe->gap_end)) {
            values[i] = NAN;
        }
    }
}

static void clamp(builder *self, fg_state *state) {
    const size_t count = self->recipe.steps * self->recipe.size;
    double *values = normals(self, count, 1);
    state->values = values;
    for (size_t i = 0; i < count; i++) {
        if (fg_random_uniform(&self->random) > self->recipe.clamped) {
            values[i] = NAN;
        }
    }
}

fg_component random_chain(chain_recipe recipe) {
    const size_t rows = recipe.piece_rows ? recipe.piece_rows : recipe.steps;
    const size_t cuts = recipe.steps / rows + 1;
    fg_problem *problem = FG_TAKE(&arena, fg_problem, 1);
    *problem = (fg_problem){.context = &context,
                            .arena = &arena,
                            .states = FG_TAKE(&arena, fg_state, recipe.sensors + 1),
                            .plates = FG_TAKE(&arena, fg_plate, cuts * (recipe.sensors + 1) + 1)};
    builder self = {recipe, fg_random_seeded(recipe.seed), problem};
    fg_piece *links = FG_TAKE(&arena, fg_piece, cuts);
    fg_piece *sites = FG_TAKE(&arena, fg_piece, cuts * recipe.sensors + 1);
    fg_chain chain = {.state = add_state(&self, recipe.size), .links = links, .sites = sites};
    if (recipe.clamped > 0) {
        clamp(&self, chain.state);
    }
    for (size_t i = 0; i < recipe.sensors; i++) {
        add_leaf(&self);
    }
    if (isfinite(recipe.prior)) {
        sites[chain.site_count++] = make_prior(&self);
    }
    for (size_t first = 0; first < recipe.steps; first += rows) {
        const size_t left = recipe.steps - first;
        if (left > 1) {
            links[chain.link_count++] = make_link(&self, first, fg_min_size(rows, left - 1));
        }
        for (size_t i = 1; i <= recipe.sensors; i++) {
            sites[chain.site_count++] =
                make_site(&self, first, fg_min_size(rows, left), &problem->states[i]);
        }
    }
    return (fg_component){problem, FG_FORM_LINEAR, fg_arena_copy(&arena, &chain, 1, sizeof chain),
                          NULL};
}
