#include "infer/lowering/outcomes.h"

#include <string.h>

#include "math/dense.h"

bool fg_lacks_outcome(const fg_plate *plate, size_t row) {
    const fg_argument *of = plate->batch.factor->arguments;
    const fg_operand *operand = plate->batch.operands;
    if (plate->form.kind != FG_FORM_NONE || of->source != FG_FROM_VARIABLE || operand->known) {
        return false;
    }
    const fg_channel *channel = &plate->batch.factor->type->channels[of->channel];
    return strcmp(channel->name, "of") == 0 &&
           (of->domain == FG_DISCRETE || channel->flags & FG_CHANNEL_COUNTS) &&
           fg_count_nan(of->size, fg_row(operand->values, row)) == of->size;
}

bool fg_is_missing_outcome(const fg_component *component, uint32_t term, uint32_t node) {
    const fg_plate *plate = fg_plate_of(component, term);
    const size_t row = fg_network_term(component->network, term).row;
    if (component->problem->aliases || !fg_lacks_outcome(plate, row)) {
        return false;
    }
    const fg_node element = fg_network_node(component->network, node);
    for (int port = 1; port < plate->form.port_count; port++) {
        if (fg_port_reference(plate, port)->variable == element.variable) {
            return false;
        }
    }
    const fg_reference *outcome = fg_port_reference(plate, 0);
    return outcome->variable == element.variable && fg_element(outcome, row) == element.element;
}
