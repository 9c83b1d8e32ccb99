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

/* Sequences end to end */

/* Whether it has one table over so many elements of the variable, in rows that skip some. */
static bool is_scattered(const fg_plate *plate, size_t variable, int ports) {
    const fg_form *form = &plate->form;
    bool is = !plate->settled && form->kind == FG_FORM_TABLE && form->port_count == ports &&
              !form->stream && form->table.stride == 0 && plate->batch.count > 1;
    for (int port = 0; is && port < ports; port++) {
        const fg_reference *reference = fg_port_reference(plate, port);
        is = reference && reference->variable == variable && fg_run_length(reference) == 1;
    }
    return is;
}

/* Whether each step is either the next of the starts, or the end of the link's next row. */
static bool share_steps(const fg_plate *starts, const fg_piece *link, size_t length) {
    const fg_reference *first = fg_port_reference(starts, 0);
    const fg_reference *before = fg_port_reference(link->plate, link->state);
    const fg_reference *after = fg_port_reference(link->plate, link->next);
    const size_t links = link->plate->batch.count;
    bool shared = starts->batch.count + links == length;
    for (size_t step = 0, row = 0; shared && step < length; step++) {
        if (row < links && fg_element(after, row) == step) {
            shared = fg_element(before, row++) + 1 == step;
        } else {
            shared = step - row < starts->batch.count && fg_element(first, step - row) == step;
        }
    }
    return shared;
}

/* Gives an empty chain its `starts` and its link, if the variable has such plates. */
static void find_sequences(const fg_problem *problem, const fg_uses *uses, size_t variable,
                           fg_piece *link, fg_piece *site, fg_chain *chain) {
    const fg_plate *starts = NULL;
    const fg_plate *links = NULL;
    for (size_t i = uses->first[variable]; i < uses->first[variable + 1]; i++) {
        const fg_plate *plate = &problem->plates[uses->plates[i]];
        starts = is_scattered(plate, variable, 1) ? plate : starts;
        links = is_scattered(plate, variable, 2) ? plate : links;
    }
    if (!starts || !links) {
        return;
    }
    const int next =
        fg_element(fg_port_reference(links, 0), 0) < fg_element(fg_port_reference(links, 1), 0);
    *link = (fg_piece){links, 0, !next, next, -1};
    *site = (fg_piece){starts, 0, 0, -1, -1};
    if (share_steps(starts, link, chain->state->variable->count)) {
        chain->starts = starts;
        chain->link_count = chain->site_count = 1;
    }
}

/* The whole */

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
    if (chain->starts) {
        return chain->link_count == 1;
    }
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
    find_sequences(problem, uses, variable, links, sites, &found);
    for (size_t i = 0; i < count; i++) {
        const fg_plate *plate = &problem->plates[plates[i]];
        fg_piece piece;
        if ((i > 0 && plates[i] == plates[i - 1]) ||
            (found.starts && (plate == found.starts || plate == links->plate))) {
            continue;
        }
        if (!make_piece(problem, uses, variable, plate, &piece)) {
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
