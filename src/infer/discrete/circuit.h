/* A small discrete network, compiled once for any data.
 *
 * Give every state of every variable a weight: 0 if the data rules it out, and otherwise 1. Then Z
 * is a polynomial in the weights, and a state's probability is its weight times dZ/d weight, over Z
 * (Darwiche). Variable elimination is recorded as a list of multiply-adds that evaluates Z, and the
 * same list run backwards gives every derivative. Nothing is lowered or planned for new data, which
 * is most of what the junction tree spends on such a network. */
#ifndef FG_INFER_DISCRETE_CIRCUIT_H
#define FG_INFER_DISCRETE_CIRCUIT_H

#include "infer/component.h"

/* Numbers a value of the circuit. The weights come first, node after node. */
typedef uint16_t fg_circuit_wire;

/* sum += left * right. All the gates of one sum come before any gate that reads it. */
typedef struct {
    fg_circuit_wire sum, left, right;
} fg_gate;

typedef struct {
    size_t wire_count, gate_count;
    const double *start; /* by wire: 1 for a weight, 0 for a sum, or an entry of a table */
    const fg_gate *gates;
    const fg_circuit_wire *first_weight; /* by node */
    fg_circuit_wire z;
} fg_circuit;

/* FG_DECLINED if the circuit would be slower than a junction tree. Every node has several states.
 */
fg_status fg_circuit_build(const fg_component *component, fg_arena *arena, fg_circuit *circuit);

#endif
