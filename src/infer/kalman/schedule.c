#include "infer/kalman/schedule.h"

#include "base/memory.h"

static size_t count_missing(const fg_piece *site, size_t row) {
    size_t missing = 0;
    for (size_t i = 0; i < site->plate->form.height; i++) {
        missing += is_missing(site, row, i);
    }
    return missing;
}

static const fg_marginals *leaf_marginals(const fg_problem *problem, const fg_piece *site) {
    return &problem->states[fg_port_reference(site->plate, site->leaf)->variable].marginals;
}

static bool wants_leaves(const fg_problem *problem, const fg_piece *site) {
    return site->leaf >= 0 && fg_port_reference(site->plate, site->leaf) &&
           leaf_marginals(problem, site)->count > 0;
}

const fg_marginals *fg_kalman_wanted_leaf(const fg_problem *problem, const fg_piece *site,
                                          size_t row, size_t *index) {
    if (!wants_leaves(problem, site)) {
        return NULL;
    }
    const fg_marginals *marginals = leaf_marginals(problem, site);
    const size_t element = fg_element(fg_port_reference(site->plate, site->leaf), row);
    if (!covers(marginals, element) || count_missing(site, row) == 0) {
        return NULL;
    }
    *index = element - marginals->first;
    return marginals;
}

static void reach(kalman_schedule *schedule, size_t end) {
    schedule->end = fg_max_size(schedule->end, end);
}

static void want(kalman_schedule *schedule, size_t first, size_t end) {
    schedule->smooth_from = fg_min_size(schedule->smooth_from, first);
    reach(schedule, end);
}

static void cover_site(const fg_problem *problem, const fg_piece *site, kalman_schedule *schedule) {
    const fg_form *form = &site->plate->form;
    size_t read = site->plate->batch.count;
    while (read > 0 && count_missing(site, read - 1) == form->height) {
        read--;
    }
    if (read > 0) {
        schedule->has_readings = true;
        want(schedule, fg_wants_adjoints(form) ? site->first : SIZE_MAX, site->first + read);
    }
    schedule->wants_means |= learns(site, site->state);
    if (!wants_leaves(problem, site)) {
        return;
    }
    schedule->wants_covs = true;
    for (size_t row = 0, index; row < site->plate->batch.count; row++) {
        if (fg_kalman_wanted_leaf(problem, site, row, &index)) {
            want(schedule, site->first + row, site->first + row + 1);
        }
    }
}

/* Past the last reading, a link that is normalised over its next state integrates to one, and has
 * no adjoints. */
static void find_extent(const fg_problem *problem, kalman_schedule *schedule) {
    const fg_chain *chain = schedule->chain;
    const fg_marginals *marginals = &chain->state->marginals;
    schedule->end = 1;
    schedule->smooth_from = SIZE_MAX;
    if (marginals->count > 0) {
        schedule->wants_covs = true;
        want(schedule, marginals->first, marginals->first + marginals->count);
    }
    for (size_t i = 0; i < chain->link_count; i++) {
        const fg_piece *link = &chain->links[i];
        const fg_form *form = &link->plate->form;
        schedule->wants_means |= learns(link, link->state) || learns(link, link->next);
        want(schedule, fg_wants_adjoints(form) ? link->first : SIZE_MAX,
             form->child == link->next ? 0 : piece_end(link) + 1);
    }
    for (size_t i = 0; i < chain->site_count; i++) {
        cover_site(problem, &chain->sites[i], schedule);
    }
    schedule->wants_means |= schedule->wants_covs;
    schedule->smooth_from = fg_min_size(schedule->smooth_from, schedule->end);
}

/* Ends the stretch where its first piece does, and sums up its pieces. */
static void measure(const fg_problem *problem, kalman_schedule *schedule, kalman_stretch *stretch) {
    size_t entries = 0;
    stretch->end =
        fg_min_size(stretch->end, stretch->link ? piece_end(stretch->link) : stretch->first + 1);
    stretch->uniform = stretch->link && is_uniform(stretch->link);
    stretch->wants_adjoints = stretch->link && fg_wants_adjoints(&stretch->link->plate->form);
    for (size_t i = 0; i < stretch->site_count; i++) {
        const fg_piece *site = schedule->sites[stretch->first_site + i];
        const size_t height = site->plate->form.height;
        stretch->end = fg_min_size(stretch->end, piece_end(site));
        stretch->uniform &= is_uniform(site);
        stretch->wants_adjoints |= fg_wants_adjoints(&site->plate->form);
        stretch->wants_leaves |= wants_leaves(problem, site);
        stretch->rows += height;
        entries += height * height;
    }
    schedule->most_sites = fg_max_size(schedule->most_sites, stretch->site_count);
    schedule->most_rows = fg_max_size(schedule->most_rows, stretch->rows);
    schedule->most_entries = fg_max_size(schedule->most_entries, entries);
}

/* Lists the sites of the stretch that follows `last`: those of its own that go on, then the ones
 * from `arriving` up to `waiting`. */
static void list_sites(kalman_schedule *schedule, const kalman_stretch *last, size_t arriving,
                       size_t waiting, kalman_stretch *stretch) {
    const fg_piece **sites = schedule->sites + stretch->first_site;
    for (size_t i = last->first_site; i < stretch->first_site; i++) {
        if (piece_end(schedule->sites[i]) > stretch->first) {
            sites[stretch->site_count++] = schedule->sites[i];
        }
    }
    for (size_t i = arriving; i < waiting; i++) {
        if (piece_end(&schedule->chain->sites[i]) > stretch->first) {
            sites[stretch->site_count++] = &schedule->chain->sites[i];
        }
    }
}

static fg_status cut_stretches(const fg_problem *problem, fg_arena *arena,
                               kalman_schedule *schedule) {
    const fg_chain *chain = schedule->chain;
    const size_t most = chain->link_count + 2 * chain->site_count + 2;
    schedule->stretches = FG_TAKE(arena, kalman_stretch, fg_min_size(schedule->end, most));
    FG_TRY(arena->status);
    kalman_stretch last = {.end = schedule->first};
    size_t link = 0;
    size_t waiting = 0; /* the first site that has not begun */
    size_t capacity = 0;
    while (last.end < schedule->end) {
        const size_t arriving = waiting;
        const bool is_bare = last.end == schedule->first && last.end > 0;
        while (!is_bare && waiting < chain->site_count && chain->sites[waiting].first <= last.end) {
            waiting++;
        }
        while (link < chain->link_count && piece_end(&chain->links[link]) <= last.end) {
            link++;
        }
        kalman_stretch stretch = {
            .first = last.end,
            .end = is_bare                       ? last.end + 1
                   : waiting < chain->site_count ? chain->sites[waiting].first
                                                 : SIZE_MAX,
            .link = link < chain->link_count ? &chain->links[link] : NULL,
            .first_site = last.first_site + last.site_count,
        };
        const size_t room = last.site_count + waiting - arriving + 1;
        FG_TRY(fg_spend(problem->context, 10.0 * (double)room));
        schedule->sites = fg_arena_grow(arena, schedule->sites, &capacity,
                                        stretch.first_site + room, sizeof(const fg_piece *));
        FG_TRY(arena->status);
        list_sites(schedule, &last, arriving, waiting, &stretch);
        measure(problem, schedule, &stretch);
        last = schedule->stretches[schedule->stretch_count++] = stretch;
    }
    return FG_OK;
}

fg_status fg_kalman_schedule(const fg_problem *problem, const fg_chain *chain, fg_arena *arena,
                             kalman_schedule *schedule) {
    *schedule = (kalman_schedule){.problem = problem, .chain = chain};
    find_extent(problem, schedule);
    return cut_stretches(problem, arena, schedule);
}

fg_status fg_kalman_schedule_part(const kalman_schedule *whole, const fg_chain *chain, size_t first,
                                  size_t end, fg_arena *arena, kalman_schedule *part) {
    *part = (kalman_schedule){.problem = whole->problem,
                              .chain = chain,
                              .wants_means = whole->wants_means,
                              .wants_covs = whole->wants_covs,
                              .first = first,
                              .end = end,
                              .smooth_from = fg_min_size(whole->smooth_from, end)};
    return cut_stretches(whole->problem, arena, part);
}
