/* Open addressing with linear probing, at most half full. */
#include "formats/symbols.h"

#include <xxhash.h>

/* A file has less than 2^32 bytes, and a graph as few variables. */
struct fg_symbol {
    const char *text; /* NULL in a free slot */
    uint32_t length, scope, hash, number;
};

/* A seed that a file's author cannot know keeps the probes short for every file. */
fg_symbols fg_symbols_in(fg_arena *arena) {
    return (fg_symbols){.arena = arena, .seed = (uint64_t)(fg_clock() * 1e9)};
}

static struct fg_symbol symbol_for(const fg_symbols *symbols, size_t scope, fg_span name) {
    return (struct fg_symbol){
        name.text, (uint32_t)name.length, (uint32_t)scope,
        .hash = (uint32_t)XXH3_64bits_withSeed(name.text, name.length, symbols->seed + scope)};
}

/* The slot that holds the name, or the free one where it would go. */
static struct fg_symbol *slot_for(const fg_symbols *symbols, struct fg_symbol sought) {
    for (size_t at = sought.hash;; at++) {
        struct fg_symbol *slot = &symbols->slots[at & (symbols->capacity - 1)];
        if (!slot->text || (slot->hash == sought.hash && slot->scope == sought.scope &&
                            slot->length == sought.length &&
                            memcmp(slot->text, sought.text, sought.length) == 0)) {
            return slot;
        }
    }
}

size_t fg_symbol_find(const fg_symbols *symbols, size_t scope, fg_span name) {
    if (symbols->count == 0) {
        return FG_NO_SYMBOL;
    }
    const struct fg_symbol *slot = slot_for(symbols, symbol_for(symbols, scope, name));
    return slot->text ? slot->number : FG_NO_SYMBOL;
}

static fg_status widen(fg_symbols *symbols) {
    fg_symbols wider = *symbols;
    wider.capacity = symbols->capacity > 0 ? 2 * symbols->capacity : 64;
    wider.slots = FG_ZEROS(symbols->arena, struct fg_symbol, wider.capacity);
    FG_TRY(symbols->arena->status);
    for (size_t i = 0; i < symbols->capacity; i++) {
        const struct fg_symbol *old = &symbols->slots[i];
        if (old->text) {
            *slot_for(&wider, *old) = *old;
        }
    }
    *symbols = wider;
    return FG_OK;
}

fg_status fg_symbol_add(fg_symbols *symbols, size_t scope, fg_span name, size_t number) {
    if (2 * symbols->count >= symbols->capacity) {
        FG_TRY(widen(symbols));
    }
    struct fg_symbol added = symbol_for(symbols, scope, name);
    added.number = (uint32_t)number;
    *slot_for(symbols, added) = added;
    symbols->count++;
    return FG_OK;
}
