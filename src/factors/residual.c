#include "factors/residual.h"

#include <math.h>

void fg_find_residual(const fg_batch *batch, const fg_form *form, size_t row, double *residual,
                      double *magnitudes) {
    for (size_t i = 0; i < form->height; i++) {
        double sum = -fg_row(form->offset, row)[i];
        double magnitude = fabs(sum);
        for (int port = 0; port < form->port_count; port++) {
            const size_t size = form->ports[port].size;
            const double *coefficients = fg_row(form->ports[port].matrix, row) + i * size;
            const double *values = fg_row(batch->operands[form->ports[port].argument].values, row);
            for (size_t j = 0; j < size; j++) {
                sum += coefficients[j] * values[j];
                magnitude += fabs(coefficients[j] * values[j]);
            }
        }
        residual[i] = sum;
        if (magnitudes) {
            magnitudes[i] = magnitude;
        }
    }
}
