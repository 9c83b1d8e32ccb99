#include "graph/compact/groups.h"

typedef struct {
    uint64_t hash;
    uint32_t size, group;
} bucket;

static bucket *bucket_for(bucket *table, size_t capacity, uint64_t hash) {
    size_t place = hash >> 1 & (capacity - 1);
    while (table[place].hash != hash && table[place].hash != 0) {
        place = (place + 1) & (capacity - 1);
    }
    return &table[place];
}

fg_status fg_group_by_hash(fg_context *context, const uint64_t *hashes, size_t count,
                           fg_arena *arena, fg_groups *groups) {
    FG_TRY(fg_spend(context, 30 * (double)count));
    size_t capacity = 2;
    while (capacity < 2 * count) {
        capacity *= 2;
    }
    bucket *table = FG_ZEROS(arena, bucket, capacity);
    *groups = (fg_groups){.group_of = FG_TAKE(arena, uint32_t, count)};
    FG_TRY(arena->status);
    for (size_t i = 0; i < count; i++) {
        bucket *found = bucket_for(table, capacity, hashes[i]);
        *found = (bucket){hashes[i], found->size + (hashes[i] != 0), FG_NO_GROUP};
    }
    for (size_t i = 0; i < count; i++) {
        bucket *found = bucket_for(table, capacity, hashes[i]);
        if (found->size > 1 && found->group == FG_NO_GROUP) {
            found->group = groups->count++;
        }
        groups->group_of[i] = hashes[i] != 0 ? found->group : FG_NO_GROUP;
    }
    return fg_buckets_fill(arena, groups->group_of, (uint32_t)count, groups->count,
                           &groups->members);
}
