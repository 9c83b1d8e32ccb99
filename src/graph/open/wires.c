#include "graph/open/wires.h"

#include <stdio.h>
#include <string.h>

static fg_phrase describe_end(const fg_member *member, const fg_wire *wire) {
    const fg_variable *variable = member->variable;
    const char *labels[5] = {0};
    for (size_t state = 0; variable->labels && state < variable->states && state < 4; state++) {
        labels[state] = state < 3 ? variable->labels->items[state].text : "...";
    }
    char count[40] = "";
    char kind[100];
    if (!wire->reference.single) {
        snprintf(count, sizeof count, "an array of %zu, ", wire->reference.count);
    }
    if (variable->domain == FG_DISCRETE) {
        snprintf(kind, sizeof kind, "%zu states%s%.60s", variable->states, labels[0] ? ": " : "",
                 labels[0] ? fg_list_words(labels).text : "");
    } else {
        snprintf(kind, sizeof kind, "%.60s", fg_name_shape(variable->rank, variable->shape).text);
    }
    fg_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "\"%.40s\" of \"%.40s\" (%s%.12s, %s)", wire->text,
             member->part->label, count, fg_domain_names[variable->domain], kind);
    return phrase;
}

fg_status fg_check_fit(fg_error *error, const fg_member *members, const fg_wire *from,
                       const fg_wire *to) {
    const fg_member *one = &members[from->member];
    const fg_member *other = &members[to->member];
    if (from->reference.count == to->reference.count &&
        fg_same_elements(one->variable, other->variable)) {
        return FG_OK;
    }
    return FG_FAIL(error, FG_INVALID, "cannot join %s to %s", describe_end(one, from).text,
                   describe_end(other, to).text);
}

size_t fg_member_root(fg_member *members, size_t member) {
    size_t root = member;
    size_t offset = 0;
    for (; members[root].parent != root; root = members[root].parent) {
        offset += members[root].offset;
    }
    while (member != root) {
        const fg_member old = members[member];
        members[member].parent = root;
        members[member].offset = offset;
        offset -= old.offset;
        member = old.parent;
    }
    return root;
}

bool fg_merge_ends(fg_member *members, const fg_wire *from, const fg_wire *to) {
    const fg_wire *ends[] = {from, to};
    size_t roots[2];
    size_t starts[2];
    bool whole[2];
    for (int i = 0; i < 2; i++) {
        roots[i] = fg_member_root(members, ends[i]->member);
        starts[i] = members[ends[i]->member].offset + (size_t)ends[i]->reference.start;
        whole[i] = ends[i]->reference.count == members[roots[i]].variable->count;
    }
    if (roots[0] == roots[1] || !(whole[0] || whole[1])) {
        return roots[0] == roots[1] && starts[0] == starts[1];
    }
    const int claims[] = {members[roots[0]].claim, members[roots[1]].claim};
    const bool first_yields = claims[0] != claims[1] ? claims[0] > claims[1] : roots[0] > roots[1];
    const int inner = whole[0] && (!whole[1] || first_yields) ? 0 : 1;
    members[roots[inner]].parent = roots[1 - inner];
    members[roots[inner]].offset = starts[1 - inner];
    return true;
}

static bool is_called(const char *name, const char *local) {
    const size_t length = strlen(name);
    const size_t tail = strlen(local);
    return length >= tail && strcmp(name + length - tail, local) == 0 &&
           (length == tail || name[length - tail - 1] == '.');
}

uint64_t fg_hash_local_name(const char *name) {
    const char *dot = strrchr(name, '.');
    return fg_hash_text(dot ? dot + 1 : name);
}

fg_status fg_directory_of(fg_context *context, const fg_member *members, size_t count,
                          fg_arena *arena, fg_directory *directory) {
    FG_TRY(fg_spend(context, 50 * (double)count));
    *directory = (fg_directory){members, .bucket_count = (uint32_t)count | 1};
    uint32_t *keys = FG_TAKE(arena, uint32_t, count);
    FG_TRY(arena->status);
    for (size_t i = 0; i < count; i++) {
        keys[i] =
            (uint32_t)(fg_hash_local_name(members[i].variable->name) % directory->bucket_count);
    }
    return fg_buckets_fill(arena, keys, (uint32_t)count, directory->bucket_count,
                           &directory->buckets);
}

size_t fg_next_called(const fg_directory *directory, const char *name, size_t *at) {
    const uint32_t *first =
        &directory->buckets.first[fg_hash_local_name(name) % directory->bucket_count];
    while (first[0] + *at < first[1]) {
        const size_t member = directory->buckets.items[first[0] + (*at)++];
        if (is_called(directory->members[member].variable->name, name)) {
            return member;
        }
    }
    return FG_NO_ID;
}
