/* Recognising a chain from the slices of the plates around one array. */
#include <stdlib.h>

#include "infer/lower.h"

/* Sorts the plate's ports into the chain's and the leaf. False if one is neither, nor known. */
static bool place_ports(const fg_problem *problem, const fg_uses *uses, size_t variable,
                        fg_piece *piece) {
    const fg_plate *plate = piece->plate;
    for (int port = 0; port < plate->form.port_count; port++) {
        const fg_reference *reference = fg_port_reference(plate, port);
        const int argument = plate->form.ports[port].argument;
        if (reference && reference->variable == variable) {
            if (piece->next >= 0 || plate->batch.factor->arguments[argument].by_state ||
                (plate->batch.count > 1 && fg_run_length(reference) != plate->batch.count)) {
                return false;
            }
            *(piece->state < 0 ? &piece->state : &piece->next) = port;
        } else if (!fg_port_operand(plate, port)->known) {
            if (port != plate->form.child || !fg_is_leaf(problem, uses, plate, argument)) {
                return false;
            }
            piece->leaf = port;
        }
    }
    return piece->state >= 0;
}

static bool make_piece(const fg_problem *problem, const fg_uses *uses, size_t variable,
                       const fg_plate *plate, fg_piece *piece) {
    const bool discrete = problem->states[variable].variable->domain == FG_DISCRETE;
    *piece = (fg_piece){.plate = plate, .state = -1, .next = -1, .leaf = -1};
    if (plate->settled || plate->form.kind != (discrete ? FG_FORM_TABLE : FG_FORM_LINEAR) ||
        !place_ports(problem, uses, variable, piece)) {
        return false;
    }
    piece->first = fg_element(fg_port_reference(plate, piece->state), 0);
    if (piece->leaf >= 0) {
        const fg_variable *leaf =
            problem->states[fg_port_reference(plate, piece->leaf)->variable].variable;
        return piece->next < 0 && (discrete || leaf->domain == FG_REAL);
    }
    if (piece->next < 0) {
        return true;
    }
    const size_t other = fg_element(fg_port_reference(plate, piece->next), 0);
    if (other + 1 == piece->first) {
        *piece = (fg_piece){plate, other, piece->next, piece->state, -1};
        return true;
    }
    return other == piece->first + 1;
}

static int by_first_step(const void *a, const void *b) {
    const fg_piece *one = a;
    const fg_piece *other = b;
    if (one->first != other->first) {
        return one->first < other->first ? -1 : 1;
    }
    return one->plate < other->plate ? -1 : one->plate > other->plate;
}

static void sort_pieces(fg_piece *pieces, size_t count) {
    for (size_t i = 1; i < count; i++) {
        if (by_first_step(&pieces[i - 1], &pieces[i]) > 0) {
            qsort(pieces, count, sizeof *pieces, by_first_step);
            return;
        }
    }
}

static bool links_join_all(const fg_chain *chain, size_t length) {
    size_t step = 0;
    for (size_t i = 0; i < chain->link_count; i++) {
        if (chain->links[i].first != step) {
            return false;
        }
        step += chain->links[i].plate->batch.count;
    }
    return chain->link_count == 0 || step + 1 == length;
}

/* A leaf of which nothing is known or wanted sums to one, and need not be visited. */
static bool is_idle(const fg_problem *problem, const fg_piece *piece) {
    if (piece->leaf < 0 || !fg_may_prune(problem->query)) {
        return false;
    }
    const fg_state *leaf = &problem->states[fg_port_reference(piece->plate, piece->leaf)->variable];
    return !leaf->values && leaf->marginals.count == 0;
}

fg_status fg_find_chain(fg_problem *problem, const fg_uses *uses, size_t variable,
                        fg_chain *chain) {
    fg_state *state = &problem->states[variable];
    const fg_domain domain = state->variable->domain;
    const size_t count = uses->first[variable + 1] - uses->first[variable];
    *chain = (fg_chain){0};
    if (count == 0 || state->settled || fg_is_relayed(problem, variable) ||
        !(domain == FG_DISCRETE || domain == FG_REAL)) {
        return FG_OK;
    }
    fg_piece *links = FG_TAKE(problem->arena, fg_piece, count);
    fg_piece *sites = FG_TAKE(problem->arena, fg_piece, count);
    FG_TRY(problem->arena->status);
    fg_chain found = {.state = state, .links = links, .sites = sites};
    const uint32_t *plates = uses->plates + uses->first[variable];
    for (size_t i = 0; i < count; i++) {
        fg_piece piece;
        if (i > 0 && plates[i] == plates[i - 1]) {
            continue;
        }
        if (!make_piece(problem, uses, variable, &problem->plates[plates[i]], &piece)) {
            return FG_OK;
        }
        if (piece.next >= 0) {
            links[found.link_count++] = piece;
        } else if (!is_idle(problem, &piece)) {
            sites[found.site_count++] = piece;
        }
    }
    sort_pieces(links, found.link_count);
    sort_pieces(sites, found.site_count);
    if (links_join_all(&found, state->variable->count)) {
        *chain = found;
    }
    return FG_OK;
}

void fg_settle_chain(fg_problem *problem, const fg_uses *uses, size_t variable) {
    problem->states[variable].settled = true;
    for (size_t i = uses->first[variable]; i < uses->first[variable + 1]; i++) {
        fg_plate *plate = &problem->plates[uses->plates[i]];
        plate->settled = true;
        if (plate->form.child >= 0 && !fg_port_operand(plate, plate->form.child)->known) {
            problem->states[fg_port_reference(plate, plate->form.child)->variable].settled = true;
        }
    }
}
