/* Variable elimination on tables of wires. Products with zero are left out, and equal numbers and
 * equal sums share a wire, so deterministic and repetitive tables cost little. */
#include "infer/discrete/circuit.h"

#include <math.h>

#include "base/cache.h"
#include "base/memory.h"
#include "infer/discrete/ordering/greedy.h"

#define ZERO UINT16_MAX /* is no wire */
#define NO_NODE UINT32_MAX

enum {
    MOST_RANK = 19,
    MOST_ENTRIES = 1 << MOST_RANK, /* of all the cliques */
    MOST_PRODUCTS = 4 * MOST_ENTRIES,
    GATES_PER_NODE = 400, /* take as long as the junction tree spends on a node, however small */
    WORK_PER_PRODUCT = 20,
};

/* The last node moves fastest. */
typedef struct table {
    uint32_t rank, size;
    uint32_t nodes[MOST_RANK];
    fg_circuit_wire *wires;
    struct table *next; /* in its bucket, by rising size */
} table;

typedef struct {
    fg_context *context;
    fg_arena *scratch;
    const fg_component *component;
    const uint32_t *sizes;

    uint32_t *step;  /* by node: its place in the order */
    table **buckets; /* by step: the tables whose first node goes then; last, those with none */
    size_t products;

    size_t most_wires, wire_count, most_gates, gate_count;
    double *start;
    fg_gate *gates;
    fg_circuit_wire one;

    fg_key *keys;           /* by wire: of its number, or of its gates */
    fg_circuit_wire *index; /* a hash table of those, with ZERO in its gaps */
    size_t index_mask;
} recorder;

/* The wire with this key, which is made if it is new. */
static fg_status intern(recorder *r, fg_key key, double start, fg_circuit_wire *wire) {
    size_t at = key.low & r->index_mask;
    for (; (*wire = r->index[at]) != ZERO; at = (at + 1) & r->index_mask) {
        if (r->keys[*wire].low == key.low && r->keys[*wire].high == key.high) {
            return FG_OK;
        }
    }
    FG_TRY(r->wire_count < r->most_wires ? FG_OK : FG_DECLINED);
    *wire = r->index[at] = (fg_circuit_wire)r->wire_count++;
    r->keys[*wire] = key;
    r->start[*wire] = start;
    return FG_OK;
}

static fg_status record_number(recorder *r, double entry, bool in_logs, fg_circuit_wire *wire) {
    if (entry == (in_logs ? -INFINITY : 0)) {
        *wire = ZERO;
        return FG_OK;
    }
    const double number = in_logs ? exp(entry) : entry;
    const fg_key key = fg_key_mix((fg_key){0, 0}, &number, sizeof number);
    return isnormal(number) ? intern(r, key, number, wire) : FG_DECLINED;
}

/* The wire for the sum of `count` gates, which lie just past those that are recorded. */
static fg_status record_sum(recorder *r, size_t count, fg_circuit_wire *wire) {
    fg_gate *gates = r->gates + r->gate_count;
    if (count == 0 || (count == 1 && (gates->left == r->one || gates->right == r->one))) {
        *wire = count == 0 ? ZERO : gates->left == r->one ? gates->right : gates->left;
        return FG_OK;
    }
    const size_t unused = r->wire_count;
    FG_TRY(intern(r, fg_key_mix((fg_key){1, 1}, gates, count * sizeof *gates), 0, wire));
    for (size_t i = 0; *wire == unused && i < count; i++) {
        r->gates[r->gate_count++].sum = *wire;
    }
    return FG_OK;
}

static size_t stride_of(const recorder *r, const table *in, uint32_t node) {
    size_t stride = 1;
    for (uint32_t axis = in->rank; axis-- > 0; stride *= r->sizes[in->nodes[axis]]) {
        if (in->nodes[axis] == node) {
            return stride;
        }
    }
    return 0;
}

static void add_node(const recorder *r, table *to, uint32_t node) {
    if (stride_of(r, to, node) == 0) {
        to->nodes[to->rank++] = node;
        to->size *= r->sizes[node];
    }
}

/* Goes through a table's entries, and keeps its place in two others. */
typedef struct {
    uint32_t states[MOST_RANK];
    size_t strides[2][MOST_RANK];
    size_t at[2];
} odometer;

static void advance(const recorder *r, const table *over, odometer *o) {
    for (uint32_t axis = over->rank; axis-- > 0;) {
        const size_t length = r->sizes[over->nodes[axis]];
        const bool wraps = ++o->states[axis] == length;
        for (int i = 0; i < 2; i++) {
            o->at[i] += o->strides[i][axis] - (wraps ? length * o->strides[i][axis] : 0);
        }
        if (!wraps) {
            return;
        }
        o->states[axis] = 0;
    }
}

/* Takes room for the wires, each of which will be made of so many products. */
static fg_status open_table(recorder *r, table *opened, size_t products) {
    r->products += products * opened->size;
    FG_TRY(r->products <= MOST_PRODUCTS ? FG_OK : FG_DECLINED);
    FG_TRY(fg_spend(r->context, (double)(WORK_PER_PRODUCT * products * opened->size)));
    opened->wires = FG_TAKE(r->scratch, fg_circuit_wire, opened->size);
    return r->scratch->status;
}

static table union_without(const recorder *r, const table *const pair[2], uint32_t left_out) {
    table joined = {.size = 1};
    for (int i = 0; i < 2; i++) {
        for (uint32_t axis = 0; axis < pair[i]->rank; axis++) {
            if (pair[i]->nodes[axis] != left_out) {
                add_node(r, &joined, pair[i]->nodes[axis]);
            }
        }
    }
    return joined;
}

/* *product = the sum of it times `other` over the states of `summed`, which may be NO_NODE. */
static fg_status multiply(recorder *r, table *product, const table *other, uint32_t summed) {
    const table *const pair[] = {product, other};
    table made = union_without(r, pair, summed);
    const size_t terms = summed == NO_NODE ? 1 : r->sizes[summed];
    const size_t leaps[] = {stride_of(r, product, summed), stride_of(r, other, summed)};
    odometer o = {0};
    for (uint32_t axis = 0; axis < made.rank; axis++) {
        o.strides[0][axis] = stride_of(r, product, made.nodes[axis]);
        o.strides[1][axis] = stride_of(r, other, made.nodes[axis]);
    }
    FG_TRY(open_table(r, &made, terms));
    for (size_t entry = 0; entry < made.size; entry++, advance(r, &made, &o)) {
        FG_TRY(r->gate_count + terms <= r->most_gates ? FG_OK : FG_DECLINED);
        size_t count = 0;
        for (size_t state = 0; state < terms; state++) {
            const fg_gate gate = {0, product->wires[o.at[0] + state * leaps[0]],
                                  other->wires[o.at[1] + state * leaps[1]]};
            r->gates[r->gate_count + count] = gate;
            count += gate.left != ZERO && gate.right != ZERO;
        }
        FG_TRY(record_sum(r, count, &made.wires[entry]));
    }
    *product = made;
    return FG_OK;
}

static fg_status file_table(recorder *r, const table *filed) {
    uint32_t first = r->component->network->node_count;
    for (uint32_t axis = 0; axis < filed->rank; axis++) {
        first = (uint32_t)fg_min_size(first, r->step[filed->nodes[axis]]);
    }
    table *copy = fg_arena_copy(r->scratch, filed, 1, sizeof *filed);
    FG_TRY(r->scratch->status);
    table **place = &r->buckets[first];
    while (*place && (*place)->size < filed->size) {
        place = &(*place)->next;
    }
    copy->next = *place;
    *place = copy;
    return FG_OK;
}

static fg_status file_term(recorder *r, uint32_t term) {
    const fg_network *network = r->component->network;
    table made = {.size = 1};
    for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1]; edge++) {
        add_node(r, &made, network->edge_node[edge]);
    }
    odometer o = {0};
    const fg_table_view view = fg_term_table(r->component, term, o.strides[0]);
    FG_TRY(open_table(r, &made, 1));
    for (size_t entry = 0; entry < made.size; entry++, advance(r, &made, &o)) {
        FG_TRY(record_number(r, view.values[o.at[0]], view.in_logs, &made.wires[entry]));
    }
    return file_table(r, &made);
}

static fg_status file_weights(recorder *r, uint32_t node) {
    table weights = {.rank = 1, .size = r->sizes[node], .nodes = {node}};
    FG_TRY(r->wire_count + weights.size <= r->most_wires ? FG_OK : FG_DECLINED);
    FG_TRY(open_table(r, &weights, 1));
    for (size_t state = 0; state < weights.size; state++) {
        r->start[r->wire_count] = 1;
        weights.wires[state] = (fg_circuit_wire)r->wire_count++;
    }
    return file_table(r, &weights);
}

/* The product of a bucket's tables, summed over a node. */
static fg_status empty_bucket(recorder *r, const table *bucket, uint32_t summed, table *product) {
    *product = (table){.size = 1, .wires = &r->one};
    for (; bucket; bucket = bucket->next) {
        FG_TRY(multiply(r, product, bucket, bucket->next ? NO_NODE : summed));
    }
    return FG_OK;
}

static fg_status eliminate_all(recorder *r, const uint32_t *order, fg_circuit_wire *first_weight,
                               fg_circuit_wire *z) {
    const fg_network *network = r->component->network;
    for (uint32_t step = 0; step < network->node_count; step++) {
        r->step[order[step]] = step;
    }
    for (uint32_t node = 0; node < network->node_count; node++) {
        first_weight[node] = (fg_circuit_wire)r->wire_count;
        FG_TRY(file_weights(r, node));
    }
    FG_TRY(record_number(r, 1, false, &r->one));
    for (uint32_t term = 0; term < network->term_count; term++) {
        FG_TRY(file_term(r, term));
    }
    table product;
    for (uint32_t step = 0; step < network->node_count; step++) {
        FG_TRY(empty_bucket(r, r->buckets[step], order[step], &product));
        FG_TRY(file_table(r, &product));
    }
    FG_TRY(empty_bucket(r, r->buckets[network->node_count], NO_NODE, &product));
    *z = product.wires[0];
    return *z == ZERO ? FG_DECLINED : FG_OK;
}

static fg_status make_room(recorder *r) {
    const size_t nodes = r->component->network->node_count;
    r->most_gates = GATES_PER_NODE * nodes;
    r->most_wires = fg_min_size(r->most_gates, ZERO);
    r->index_mask = SIZE_MAX >> __builtin_clzl(2 * r->most_wires);
    r->step = FG_TAKE(r->scratch, uint32_t, nodes);
    r->buckets = FG_ZEROS(r->scratch, table *, nodes + 1);
    r->start = FG_TAKE(r->scratch, double, r->most_wires);
    r->gates = FG_TAKE(r->scratch, fg_gate, r->most_gates);
    r->keys = FG_TAKE(r->scratch, fg_key, r->most_wires);
    r->index = FG_TAKE(r->scratch, fg_circuit_wire, r->index_mask + 1);
    FG_TRY(r->scratch->status);
    for (size_t at = 0; at <= r->index_mask; at++) {
        r->index[at] = ZERO;
    }
    return FG_OK;
}

static fg_status record(recorder *r, fg_arena *arena, fg_circuit *circuit) {
    const fg_network *network = r->component->network;
    const fg_greedy rule = {.rule = FG_LEAST_FILL, .most_entries = MOST_ENTRIES};
    fg_attempt ordered = {.order = FG_TAKE(r->scratch, uint32_t, network->node_count)};
    FG_TRY(r->scratch->status);
    FG_TRY(fg_order_greedily(r->context, network, &rule, &ordered));
    FG_TRY(isfinite(ordered.entries) ? make_room(r) : FG_DECLINED);
    fg_circuit_wire *first_weight = FG_TAKE(arena, fg_circuit_wire, network->node_count);
    FG_TRY(arena->status);
    fg_circuit_wire z = 0;
    FG_TRY(eliminate_all(r, ordered.order, first_weight, &z));
    *circuit =
        (fg_circuit){.wire_count = r->wire_count,
                     .gate_count = r->gate_count,
                     .start = fg_arena_copy(arena, r->start, r->wire_count, sizeof *r->start),
                     .gates = fg_arena_copy(arena, r->gates, r->gate_count, sizeof *r->gates),
                     .first_weight = first_weight,
                     .z = z};
    return arena->status;
}

fg_status fg_circuit_build(const fg_component *component, fg_arena *arena, fg_circuit *circuit) {
    fg_arena scratch;
    fg_arena_init(&scratch, component->problem->context);
    recorder r = {.context = component->problem->context,
                  .scratch = &scratch,
                  .component = component,
                  .sizes = component->network->sizes};
    const fg_status status = record(&r, arena, circuit);
    fg_arena_free(&scratch);
    return status;
}
