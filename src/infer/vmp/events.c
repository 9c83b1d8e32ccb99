#include "infer/vmp/events.h"

#include <math.h>

#include "infer/vmp/stand_in.h"
#include "math/gamma.h"

/* A count's rate is the exposure times a parameter, or the exposure alone. */
typedef struct {
    double exposure;
    fg_vmp_place place;
} rate;

static rate rate_of(const fg_vmp_model *model, const fg_vmp_group *group, size_t i, size_t count) {
    const fg_channel_row given =
        fg_channel_in(group, fg_vmp_argument(group, group->conjugacy.parameter), i);
    const size_t at = given.size > 1 ? count : 0;
    return (rate){given.values[at], fg_vmp_find_parameter(model, group, i, at)};
}

void fg_events_predict(const fg_vmp_model *model, const fg_vmp_group *group, size_t i, double *mean,
                       double *cov) {
    const fg_channel_row of = fg_channel_in(group, fg_vmp_argument(group, group->conjugacy.of), i);
    for (size_t j = 0; j < of.size; j++) {
        if (!isnan(of.values[j])) {
            continue;
        }
        const rate own = rate_of(model, group, i, j);
        const fg_conjugate *c =
            own.place.node == FG_VMP_NONE ? NULL : fg_vmp_conjugate(model, own.place.node);
        const size_t at = 2 * own.place.component;
        *mean = own.exposure * (c ? c->expected[at + 1] : 1);
        for (size_t k = 0; k < of.size; k++) {
            if (isnan(of.values[k])) {
                const rate other = rate_of(model, group, i, k);
                const bool shares = c && other.place.component == own.place.component;
                *cov++ = *mean * ((j == k) + (shares ? other.exposure / c->natural[at + 1] : 0));
            }
        }
        mean++;
    }
}

void fg_events_draw(const fg_vmp_model *model, const fg_vmp_group *group, size_t i,
                    double *const *drawn, fg_random *random, double *counts) {
    const fg_channel_row of = fg_channel_in(group, fg_vmp_argument(group, group->conjugacy.of), i);
    for (size_t j = 0; j < of.size; j++) {
        if (isnan(of.values[j])) {
            const rate own = rate_of(model, group, i, j);
            const uint32_t node = own.place.node;
            *counts++ = fg_random_poisson(
                random,
                own.exposure * (node == FG_VMP_NONE ? 1 : drawn[node][own.place.component]));
        }
    }
}
