#include "infer/kalman/apart.h"

#include "math/dense.h"

enum { OFFSET_SUMS = -2, COV_SUMS = -1 }; /* and then those of each port's matrix */

/* NULL unless they are wanted, and shared by all rows. */
static fg_sums *shared_sums(fg_form *form, int which, size_t *size) {
    fg_sums *sums = which == OFFSET_SUMS ? &form->d_offset
                    : which == COV_SUMS  ? &form->d_cov
                                         : &form->ports[which].d_matrix;
    *size = form->height * (which == OFFSET_SUMS ? 1
                            : which == COV_SUMS  ? form->height
                                                 : form->ports[which].size);
    return sums->data && sums->stride == 0 ? sums : NULL;
}

static bool shares_adjoints(const fg_plate *plate) {
    return plate->batch.count > 1 && fg_wants_adjoints(&plate->form);
}

static fg_status copy_plate(fg_arena *arena, fg_piece *piece) {
    const fg_form *form = &piece->plate->form;
    fg_plate *copy = fg_arena_copy(arena, piece->plate, 1, sizeof *copy);
    fg_port *ports = fg_arena_copy(arena, form->ports, (size_t)form->port_count, sizeof *ports);
    FG_TRY(arena->status);
    copy->form.ports = ports;
    for (int which = OFFSET_SUMS; which < form->port_count; which++) {
        size_t size;
        fg_sums *sums = shared_sums(&copy->form, which, &size);
        if (sums) {
            sums->data = FG_ZEROS(arena, double, size);
        }
    }
    piece->plate = copy;
    return arena->status;
}

static fg_status copy_pieces(fg_arena *arena, const fg_piece **pieces, size_t count) {
    fg_piece *copies = fg_arena_copy(arena, *pieces, count, sizeof *copies);
    FG_TRY(arena->status);
    for (size_t i = 0; i < count; i++) {
        FG_TRY(shares_adjoints(copies[i].plate) ? copy_plate(arena, &copies[i]) : FG_OK);
    }
    *pieces = copies;
    return FG_OK;
}

static void hand_in(const fg_piece *copies, const fg_piece *pieces, size_t count) {
    for (size_t i = 0; i < count; i++) {
        fg_form from = copies[i].plate->form;
        fg_form to = pieces[i].plate->form;
        for (int which = OFFSET_SUMS; shares_adjoints(pieces[i].plate) && which < to.port_count;
             which++) {
            size_t size;
            const fg_sums *sums = shared_sums(&from, which, &size);
            if (sums) {
                fg_axpy(size, 1, sums->data, shared_sums(&to, which, &size)->data);
            }
        }
    }
}

fg_status fg_kalman_keep_sums_apart(const fg_chain *chain, fg_arena *arena, fg_chain *copy) {
    *copy = *chain;
    FG_TRY(copy_pieces(arena, &copy->links, copy->link_count));
    return copy_pieces(arena, &copy->sites, copy->site_count);
}

void fg_kalman_hand_in_sums(const fg_chain *copy, const fg_chain *chain) {
    hand_in(copy->links, chain->links, chain->link_count);
    hand_in(copy->sites, chain->sites, chain->site_count);
}
