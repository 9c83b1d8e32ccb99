#include "infer/alike/stack.h"

#include <math.h>

#include "math/dense.h"

enum { MOST_HEIGHT = 4096 };

/* The share of a column's length that must be left once those before it are taken out. */
static const double least_pivot = 1e-7;

static fg_status decline(const alike_stack *stack, const char *why) {
    return FG_FAIL(&stack->context->error, FG_DECLINED, "the rows of \"%s\" %s",
                   stack->pieces->plate->batch.factor->name, why);
}

fg_block fg_alike_block(fg_arena *arena, size_t rows, size_t columns) {
    return (fg_block){FG_ZEROS(arena, double, rows *fg_padded(columns)), fg_padded(columns)};
}

static bool rows_are_alike(const fg_form *form) {
    bool alike = form->cov.stride == 0;
    for (int port = 0; port < form->port_count; port++) {
        alike &= form->ports[port].matrix.stride == 0;
    }
    return alike;
}

/* The state comes first. */
static void place_ports(alike_stack *stack) {
    const fg_piece *first = stack->pieces;
    stack->width = first->state < 0 ? 0 : first->plate->form.ports[first->state].size;
    alike_port *next = stack->ports;
    for (const fg_piece *piece = first; piece < first + stack->piece_count; piece++) {
        const fg_form *form = &piece->plate->form;
        for (int port = 0; port < form->port_count; port++) {
            const bool is_state = port == piece->state;
            *next++ = (alike_port){.piece = piece,
                                   .port = port,
                                   .top = stack->height,
                                   .column = is_state ? 0 : stack->width,
                                   .size = form->ports[port].size,
                                   .values = fg_port_operand(piece->plate, port)->values,
                                   .repeats = is_state && piece != first,
                                   .may_be_unknown = is_state || port == piece->leaf};
            stack->width += is_state ? 0 : form->ports[port].size;
        }
        stack->height += form->height;
    }
}

static fg_status whiten(alike_stack *stack, const fg_form *form, size_t top, fg_arena *arena) {
    const size_t n = form->height;
    double *transform = FG_TAKE(arena, double, 2 * n * n);
    FG_TRY(arena->status);
    FG_TRY(fg_spend(stack->context, (double)(n * n * n)));
    fg_whitening whitening;
    if (!fg_whiten(n, form->cov.data, transform, transform + n * n, &whitening) ||
        whitening.rank < n) {
        return decline(stack, "have singular noise");
    }
    for (size_t i = 0; i < n; i++) {
        memcpy(fg_block_at(stack->transform, top + i, top).data, transform + i * n,
               n * sizeof *transform);
    }
    stack->log_det += whitening.log_det;
    return FG_OK;
}

static void add_matrix(const alike_stack *stack, const alike_port *port) {
    const fg_form *form = &port->piece->plate->form;
    const double *matrix = form->ports[port->port].matrix.data;
    for (size_t i = 0; i < form->height; i++) {
        for (size_t j = 0; j < port->size; j++) {
            fg_block_row(stack->matrix, port->column + j)[port->top + i] =
                matrix[i * port->size + j];
        }
    }
    if (port->may_be_unknown) {
        FG_KERNELS_FOR(fg_blocks, stack->context->isa)
            ->multiply(form->height, port->size, form->height, 1,
                       fg_block_as_is(fg_block_at(stack->transform, port->top, port->top)),
                       (fg_block){(double *)matrix, port->size},
                       fg_block_at(stack->whitened, port->top, port->column));
    }
}

static fg_status allocate(alike_stack *stack, fg_arena *arena) {
    const size_t height = stack->height;
    stack->matrix = fg_alike_block(arena, stack->width, height);
    stack->whitened = fg_alike_block(arena, height, stack->width);
    stack->transform = fg_alike_block(arena, height, height);
    stack->unknowns = FG_TAKE(arena, size_t, stack->width);
    stack->tableau = fg_alike_block(arena, height, 2 * height);
    stack->solving = fg_alike_block(arena, height, height);
    stack->cov = FG_TAKE(arena, double, height *height);
    stack->scratch = FG_TAKE(arena, double, height *(height + 3));
    return arena->status;
}

fg_status fg_alike_stack(fg_context *context, const fg_piece *pieces, size_t count, fg_arena *arena,
                         alike_stack *stack) {
    *stack = (alike_stack){.context = context, .pieces = pieces, .piece_count = count};
    for (size_t i = 0; i < count; i++) {
        if (!rows_are_alike(&pieces[i].plate->form)) {
            return decline(stack, "are not alike");
        }
        stack->port_count += (size_t)pieces[i].plate->form.port_count;
    }
    stack->ports = FG_TAKE(arena, alike_port, stack->port_count);
    FG_TRY(arena->status);
    place_ports(stack);
    FG_TRY(stack->height > MOST_HEIGHT ? decline(stack, "are too long") : allocate(stack, arena));
    for (size_t i = 0, top = 0; i < count; top += pieces[i++].plate->form.height) {
        FG_TRY(whiten(stack, &pieces[i].plate->form, top, arena));
    }
    for (size_t i = 0; i < stack->port_count; i++) {
        add_matrix(stack, &stack->ports[i]);
    }
    return FG_OK;
}

/* Factorising */

static void find_unknowns(alike_stack *stack, size_t row) {
    stack->unknown_count = 0;
    for (const alike_port *port = stack->ports; port < stack->ports + stack->port_count; port++) {
        for (size_t j = 0; alike_brings_unknowns(port) && j < port->size; j++) {
            if (isnan(fg_row(port->values, row)[j])) {
                stack->unknowns[stack->unknown_count++] = port->column + j;
            }
        }
    }
}

static double *triangle_at(const alike_stack *stack, size_t row, size_t column) {
    return fg_block_row(stack->tableau, row) + stack->height + column;
}

/* Householder's reflections stay accurate on rows of very unequal weight if the heaviest leads. */
static void lead_with_heaviest(const alike_stack *stack, size_t j) {
    size_t heaviest = j;
    for (size_t i = j + 1; i < stack->height; i++) {
        heaviest =
            fabs(*triangle_at(stack, i, j)) > fabs(*triangle_at(stack, heaviest, j)) ? i : heaviest;
    }
    double *a = fg_block_row(stack->tableau, j);
    double *b = fg_block_row(stack->tableau, heaviest);
    for (size_t k = 0; k < stack->height + stack->unknown_count; k++) {
        const double held = a[k];
        a[k] = b[k];
        b[k] = held;
    }
}

/* Clears column j of W below the diagonal. False if too little of it is left. */
static bool reflect(const alike_stack *stack, size_t j) {
    const size_t rows = stack->height - j;
    const size_t columns = stack->height + stack->unknown_count;
    double *normal = stack->scratch;
    double *along = normal + stack->height;
    lead_with_heaviest(stack, j);
    for (size_t i = 0; i < stack->height; i++) {
        normal[i] = *triangle_at(stack, i, j);
    }
    const double left = fg_dot(rows, normal + j, normal + j);
    if (!isnormal(left) || left < least_pivot * least_pivot * fg_dot(j, normal, normal)) {
        return false;
    }
    const double length = copysign(sqrt(left), normal[j]);
    normal[j] += length;
    const fg_block_kernels *kernels = FG_KERNELS_FOR(fg_blocks, stack->context->isa);
    const fg_block below = fg_block_at(stack->tableau, j, 0);
    fg_fill(columns, 0, along);
    kernels->multiply(1, columns, rows, 1, (fg_block_view){normal + j, 0, 1}, below,
                      (fg_block){along, columns});
    kernels->multiply(rows, columns, 1, -1 / (length * normal[j]),
                      (fg_block_view){normal + j, 1, 0}, (fg_block){along, columns}, below);
    return true;
}

/* Turns G0 into G, and finds the covariance and the scale. */
static void solve_triangle(alike_stack *stack) {
    const size_t n = stack->unknown_count;
    double *lower = stack->scratch;
    stack->log_scale = stack->log_det - 0.5 * (double)(stack->height - n) * FG_LOG_TWO_PI;
    for (size_t i = n; i-- > 0;) {
        double *row = fg_block_row(stack->tableau, i);
        for (size_t j = i + 1; j < n; j++) {
            fg_axpy(stack->height, -*triangle_at(stack, i, j), fg_block_row(stack->tableau, j),
                    row);
        }
        fg_scale(stack->height, 1 / *triangle_at(stack, i, i), row);
        stack->log_scale -= log(fabs(*triangle_at(stack, i, i)));
        for (size_t j = 0; j < n; j++) {
            lower[j * n + i] = j < i ? 0 : *triangle_at(stack, i, j);
        }
    }
    fg_cholesky_inverse(n, lower, stack->cov);
}

fg_status fg_alike_factorise(alike_stack *stack, size_t row) {
    find_unknowns(stack, row);
    const size_t height = stack->height;
    const size_t n = stack->unknown_count;
    if (n > height) {
        return decline(stack, "leave something undetermined");
    }
    FG_TRY(fg_spend(stack->context, 200 + (double)(height * height) * (2 + (double)n / 2)));
    for (size_t i = 0; i < height; i++) {
        memcpy(fg_block_row(stack->tableau, i), fg_block_row(stack->transform, i),
               height * sizeof(double));
        for (size_t j = 0; j < n; j++) {
            *triangle_at(stack, i, j) = fg_block_row(stack->whitened, i)[stack->unknowns[j]];
        }
    }
    for (size_t j = 0; j < n; j++) {
        if (!reflect(stack, j)) {
            return decline(stack, "leave something undetermined, or nearly so");
        }
    }
    solve_triangle(stack);
    for (size_t i = 0; i < height; i++) {
        for (size_t j = 0; j < height; j++) {
            fg_block_row(stack->solving, j)[i] = fg_block_row(stack->tableau, i)[j];
        }
    }
    return FG_OK;
}
