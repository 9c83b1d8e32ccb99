/* Whether a formula is affine in its unknowns, read off the tape and not from any numbers. */
#include "math/formula/tape.h"

typedef enum { FIXED, AFFINE, CURVED } degree;

typedef struct {
    degree degree;
    bool varies; /* between rows: the value if it is fixed, and otherwise the slope */
} trait;

static trait trait_of(fg_source_place place, const fg_rows *inputs, const bool *unknown) {
    return unknown[place.input] ? (trait){AFFINE, false}
                                : (trait){FIXED, inputs[place.input].stride > 0};
}

static trait combine(fg_opcode code, trait x, trait z) {
    if (x.degree == FIXED && z.degree == FIXED) {
        return (trait){FIXED, x.varies || z.varies};
    }
    const degree higher = x.degree > z.degree ? x.degree : z.degree;
    if (code == FG_OP_ADD || code == FG_OP_SUBTRACT) {
        return (trait){higher, (x.degree != FIXED && x.varies) || (z.degree != FIXED && z.varies)};
    }
    const bool scales = (code == FG_OP_MULTIPLY && x.degree == FIXED) ||
                        ((code == FG_OP_MULTIPLY || code == FG_OP_DIVIDE) && z.degree == FIXED);
    return (trait){scales ? higher : CURVED, x.varies || z.varies};
}

fg_status fg_formula_dependence(const fg_formula *formula, const fg_rows *inputs,
                                const bool *unknown, fg_arena *scratch, fg_dependence *dependence) {
    trait *traits = FG_ZEROS(scratch, trait, formula->length);
    FG_TRY(scratch->status);
    for (size_t r = 0; r < formula->length; r++) {
        const fg_operation *operation = &formula->operations[r];
        if (operation->code == FG_OP_INPUT) {
            traits[r] = trait_of(operation->places[0], inputs, unknown);
        } else if (operation->code == FG_OP_DOT) {
            traits[r] = combine(FG_OP_MULTIPLY, trait_of(operation->places[0], inputs, unknown),
                                trait_of(operation->places[1], inputs, unknown));
        } else if (operation->code != FG_OP_CONSTANT) {
            traits[r] =
                combine(operation->code, traits[operation->reads[0]], traits[operation->reads[1]]);
        }
    }
    *dependence = (fg_dependence){.affine = true};
    for (size_t i = 0; i < formula->size; i++) {
        const trait output = traits[formula->outputs[i]];
        dependence->affine &= output.degree != CURVED;
        dependence->slope_varies |= output.degree != FIXED && output.varies;
    }
    return FG_OK;
}
