/* Packing links' tables: into lanes, out of logarithms, and to a largest entry of 1. */
#include <float.h>

#include "base/memory.h"
#include "infer/bp/pairwise/kernels.h"
#include "infer/bp/pairwise/lanes.h"

enum { NUMBERS_AT_ONCE = 2048 }; /* that are packed before they are used */

/* The tables, as they were given, of the links from `link` on. */
FG_INLINE fg_lane_rows sources_of(const fg_link_group *group, size_t link, size_t entries) {
    if (!group->tables) {
        return fg_rows_in_step(group->table + link % FG_GROUP * entries, entries);
    }
    fg_lane_rows sources;
    FG_EACH_LANE(lane) {
        sources.of[lane] = (double *)group->tables[link % FG_GROUP + lane];
    }
    return sources;
}

/* The entries that a link lacks are `nothing`. */
static void read_ragged_tables(const fg_pairwise *net, size_t link, fg_vector nothing,
                               fg_vector *table) {
    const uint16_t *states = net->groups[link / FG_GROUP].states;
    for (size_t entry = 0; entry < (size_t)states[0] * states[1]; entry++) {
        table[entry] = nothing;
    }
    for (size_t lane = 0; lane < FG_WIDTH; lane++) {
        const double *source = net->groups[link / FG_GROUP].tables[link % FG_GROUP + lane];
        const size_t rows = fg_link_states(net, link + lane, 0);
        const size_t columns = fg_link_states(net, link + lane, 1);
        for (size_t i = 0; i < rows; i++) {
            for (size_t j = 0; j < columns; j++) {
                table[i * states[1] + j][lane] = *source++;
            }
        }
    }
}

/* Takes exp(entry - high) while the next vector of tables comes from memory, a line an entry. */
FG_INLINE void exponentiate(const fg_pairwise *net, size_t link, size_t entries, fg_vector high,
                            fg_vector *table) {
    const fg_link_group *next = &net->groups[(link + FG_WIDTH) / FG_GROUP];
    const bool fetches = next->links > 0 && !next->shared;
    const fg_lane_rows ahead =
        fetches ? sources_of(next, link + FG_WIDTH, (size_t)next->states[0] * next->states[1])
                : (fg_lane_rows){0};
    FG_EACH(entry, entries) {
        if (fetches) {
            __builtin_prefetch(ahead.of[entry % FG_WIDTH] + (entry - entry % FG_WIDTH));
        }
        table[entry] = fg_exp(table[entry] - high);
    }
}

/* Raises tables to powers, whether or not they are in logarithms. */
static void temper(size_t entries, fg_mask in_logs, fg_vector exponent, fg_vector high,
                   fg_vector *table) {
    const bool all_logs = fg_max_across(fg_select(in_logs, fg_splat(0), fg_splat(1))) == 0;
    high = all_logs ? high : fg_select(in_logs, high, fg_log(high));
    for (size_t entry = 0; entry < entries; entry++) {
        const fg_vector logs =
            all_logs ? table[entry] : fg_select(in_logs, table[entry], fg_log(table[entry]));
        table[entry] = fg_exp(exponent * (logs - high));
    }
}

FG_INLINE fg_vector largest_entry(size_t entries, const fg_vector *table, fg_vector least) {
    FG_EACH(pair, (entries + 1) / 2) {
        const fg_vector *both = table + fg_pair_start(pair, entries);
        least = fg_max(least, fg_max(both[0], both[1]));
    }
    return least;
}

static void pack_vector(const fg_pairwise_range *range, size_t link, double *packed,
                        double *log_scales) {
    fg_vector *table = (fg_vector *)packed;
    const fg_link_group *group = &range->net->groups[link / FG_GROUP];
    const size_t entries = (size_t)group->states[0] * group->states[1];
    const fg_mask lanes = fg_lane_numbers() + (int64_t)(link % FG_GROUP);
    const fg_mask in_logs = ((((fg_mask){0} + group->in_logs) >> lanes) & 1) != 0;
    if (group->ragged) {
        read_ragged_tables(range->net, link, fg_select(in_logs, fg_splat(-INFINITY), fg_splat(0)),
                           table);
    } else {
        const fg_lane_rows sources = sources_of(group, link, entries);
        fg_load_lanes(&sources, entries, table);
    }
    const fg_vector high =
        largest_entry(entries, table, fg_select(in_logs, fg_splat(-DBL_MAX), fg_splat(DBL_MIN)));
    if (range->exponents || (group->in_logs != 0 && group->in_logs != UINT8_MAX)) {
        temper(entries, in_logs, range->exponents ? fg_load(range->exponents + link) : fg_splat(1),
               high, table);
    } else if (group->in_logs) {
        exponentiate(range->net, link, entries, high, table);
    } else {
        const fg_vector scale = 1 / high;
        FG_EACH(entry, entries) {
            table[entry] *= scale;
        }
    }
    if (log_scales) {
        fg_store(log_scales,
                 group->in_logs == UINT8_MAX ? high : fg_select(in_logs, high, fg_log(high)));
    }
}

static double *packed_at(const fg_pairwise_range *range, size_t group) {
    const fg_link_group *groups = range->net->groups;
    return range->packed + (groups[group].first_packed - groups[range->first].first_packed);
}

static bool has_four_logs(const fg_pairwise_range *range, const fg_link_group *group) {
    return group->square == 2 && group->in_logs == UINT8_MAX && !group->shared && !range->exponents;
}

/* Such small tables would spend their time waiting for each step, were the exponentials not left to
 * a loop of their own. */
static size_t pack_four_logs(const fg_pairwise_range *range, size_t first) {
    const fg_link_group *groups = range->net->groups;
    const size_t end = fg_min_size(range->end, first + NUMBERS_AT_ONCE / FG_GROUP / 4);
    fg_vector *tables = (fg_vector *)packed_at(range, first);
    size_t count = 0;
    for (; first < end && has_four_logs(range, &groups[first]); first++) {
        for (size_t lane = 0; lane < FG_GROUP; lane += FG_WIDTH) {
            const fg_lane_rows sources = sources_of(&groups[first], lane, 4);
            fg_vector logs[4];
            fg_load_lanes(&sources, 4, logs);
            const fg_vector high = largest_entry(4, logs, fg_splat(-DBL_MAX));
            FG_EACH(entry, 4) {
                __builtin_prefetch(sources.of[0] + entry * FG_WIDTH + NUMBERS_AT_ONCE / 2);
                tables[count++] = logs[entry] - high;
            }
        }
    }
    for (size_t i = 0; i < count; i++) {
        tables[i] = fg_exp(tables[i]);
    }
    return first;
}

static size_t pack(const fg_pairwise_range *range, size_t first) {
    if (has_four_logs(range, &range->net->groups[first])) {
        return pack_four_logs(range, first);
    }
    const fg_link_group *groups = range->net->groups;
    const size_t most = groups[first].first_packed + NUMBERS_AT_ONCE;
    size_t index = first;
    for (; index < range->end && groups[index].first_packed < most; index++) {
        const fg_link_group *group = &groups[index];
        const size_t entries = (size_t)group->states[0] * group->states[1];
        for (size_t lane = 0; lane < FG_GROUP && !group->shared; lane += FG_WIDTH) {
            pack_vector(range, index * FG_GROUP + lane, packed_at(range, index) + lane * entries,
                        NULL);
        }
    }
    return index;
}

const fg_link_table_kernels FG_KERNELS(fg_link_tables) = {pack, pack_vector};
