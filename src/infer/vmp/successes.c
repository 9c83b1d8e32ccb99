#include "infer/vmp/successes.h"

#include "math/gamma.h"
#include "math/tails.h"

enum { WORK_PER_ROW = 100 };

typedef struct {
    double successes, trials; /* the first is NaN where it is missing */
    fg_vmp_place chance;
} row;

static row row_of(const fg_vmp_model *model, const fg_vmp_group *group, size_t i) {
    const fg_conjugacy *channels = &group->conjugacy;
    const fg_operand *operands = group->plate->batch.operands;
    const size_t at = fg_vmp_row(model, group, i);
    return (row){*fg_row(operands[fg_vmp_argument(group, channels->of)].values, at),
                 *fg_row(operands[fg_vmp_argument(group, channels->shape)].values, at),
                 fg_vmp_locate(model, group, i, fg_vmp_argument(group, channels->parameter), 0)};
}

static double log_ways(row own) {
    return fg_log_gamma(own.trials + 1) - fg_log_gamma(own.successes + 1) -
           fg_log_gamma(own.trials - own.successes + 1);
}

static fg_status check_row(const fg_vmp_model *model, const fg_vmp_group *group, size_t i,
                           row own) {
    const fg_component *component = model->component;
    const int of = fg_vmp_argument(group, group->conjugacy.of);
    const uint32_t missing = fg_vmp_locate(model, group, i, of, 0).node;
    if (own.chance.node == FG_VMP_NONE || group->plate->batch.factor->arguments[of].size > 1 ||
        own.successes > own.trials || own.trials != floor(own.trials)) {
        return fg_vmp_decline(model, group, "is not one count of a plain unknown probability");
    }
    if (missing != FG_VMP_NONE &&
        (model->nodes[missing].role != FG_VMP_LEAF ||
         (component->problem->query->quantile_count > 0 && fg_node_wanted(component, missing)))) {
        return fg_vmp_decline(model, group, "has missing counts that need more than moments");
    }
    const fg_conjugate *belief = fg_vmp_conjugate(model, own.chance.node);
    return belief && belief->family == FG_IS_BETA
               ? FG_OK
               : fg_vmp_decline_use(model, group, own.chance.node);
}

fg_status fg_successes_add(fg_vmp_model *model, const fg_vmp_group *group) {
    if (!group->plate->batch.operands[fg_vmp_argument(group, group->conjugacy.shape)].known) {
        return fg_vmp_decline(model, group, "has an unknown number of trials");
    }
    for (size_t i = 0; i < group->count; i++) {
        FG_TRY(fg_spend(model->context, WORK_PER_ROW));
        const row own = row_of(model, group, i);
        FG_TRY(check_row(model, group, i, own));
        if (!isnan(own.successes)) {
            double *fixed = fg_vmp_conjugate(model, own.chance.node)->fixed;
            fixed[0] += own.trials - own.successes;
            fixed[1] += own.successes;
            model->constant += log_ways(own);
        }
    }
    return FG_OK;
}

void fg_successes_credit(const fg_vmp_model *model, const fg_vmp_group *group) {
    for (size_t i = 0; i < group->count; i++) {
        const row own = row_of(model, group, i);
        const double *logs = fg_vmp_conjugate(model, own.chance.node)->expected;
        if (!isnan(own.successes)) {
            group->plate->energy -=
                log_ways(own) + (own.trials - own.successes) * logs[0] + own.successes * logs[1];
        }
    }
}

void fg_successes_predict(const fg_vmp_model *model, const fg_vmp_group *group, size_t i,
                          double *mean, double *variance) {
    const row own = row_of(model, group, i);
    const double *weights = fg_vmp_conjugate(model, own.chance.node)->natural;
    const double total = weights[0] + weights[1];
    *mean = own.trials * weights[1] / total;
    *variance = *mean * weights[0] / total * (total + own.trials) / (total + 1);
}

double fg_successes_draw(const fg_vmp_model *model, const fg_vmp_group *group, size_t i,
                         double *const *drawn, fg_random *random) {
    const row own = row_of(model, group, i);
    return fg_random_binomial(random, own.trials, *drawn[own.chance.node]);
}
