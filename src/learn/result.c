#include "learn/result.h"

#include <string.h>

#include "graph/declaration.h"

#define NAME(constant, name) name,
const char *const fg_stop_names[] = {FG_STOPS(NAME) NULL};

static bool is_floored(const fg_run *run, const fg_parameter_block *block) {
    return block->moves &&
           fg_is_floored(&run->objective->space, block, run->state.stored, run->trial.values);
}

bool fg_run_is_floored(const fg_run *run) {
    FG_EACH_BLOCK(block, &run->objective->space) {
        if (is_floored(run, block)) {
            return true;
        }
    }
    return false;
}

/* L-BFGS forgets once it has converged, and the default rule then starts afresh. */
static fg_value optimiser_state(const fg_run *run, const fg_parameter_block *block) {
    fg_arena *arena = run->objective->arena;
    const fg_rule rule = run->rules[block - run->objective->space.blocks];
    const bool is_lens = fg_rule_has_rate(rule);
    const double *slots = run->state.slots + FG_MOST_SLOTS * block->first;
    size_t slot_count = fg_slots_of(block, rule);
    fg_builder state = fg_build(arena, 3);
    if (!fg_keeps_state(run, block) || (!is_lens && run->stopped == FG_STOP_CONVERGED)) {
        return fg_built_record(&state);
    }
    if (rule == FG_RULE_LBFGS) {
        slot_count = 2 * run->lbfgs.count;
        double *memory = FG_TAKE(arena, double, slot_count * block->size);
        if ((slots = memory)) {
            fg_lbfgs_slots(&run->lbfgs, block, memory);
        }
    }
    fg_put(&state, "steps", fg_number((double)fg_steps_taken(run, block)));
    if (rule == FG_RULE_NESTEROV) {
        fg_put(&state, "seen", fg_block_value(arena, block, run->point.values));
    }
    if (slot_count > 0) {
        fg_put(&state, "slots", fg_stack(arena, slots, slot_count, 1, &block->size));
    }
    return fg_built_record(&state);
}

static fg_value refitted(fg_arena *arena, const fg_refit *refit, fg_value table) {
    if (refit->table->source == FG_FROM_EACH) {
        table = fg_each(arena, table);
    }
    return fg_with_table(arena, refit, table);
}

/* The private parameters of refitted tables come last, in their order. */
static const fg_refit *refit_of(const fg_space *space, const fg_refits *refits,
                                const fg_parameter_block *block) {
    const size_t after = (size_t)(space->blocks + space->block_count - block);
    return after <= refits->count ? &refits->all[refits->count - after] : NULL;
}

static fg_value write_edit(const fg_run *run, const fg_refits *refits) {
    const fg_space *space = &run->objective->space;
    fg_arena *arena = run->objective->arena;
    fg_builder factors = fg_build(arena, refits->count);
    fg_builder values = fg_build(arena, space->block_count);
    fg_builder states = fg_build(arena, space->block_count);
    FG_EACH_BLOCK(block, space) {
        const fg_refit *refit = refit_of(space, refits, block);
        const fg_value value = fg_block_value(arena, block, run->state.stored);
        if (refit) {
            fg_push(&factors, refitted(arena, refit, value));
        } else if (block->moves || !block->parameter->value) {
            fg_put(&values, block->variable->name, value);
        }
        if (block->moves && !refit) {
            fg_put(&states, block->variable->name, optimiser_state(run, block));
        }
    }
    fg_builder edit = fg_build(arena, 3);
    fg_put(&edit, "factors", fg_built_list(&factors));
    fg_put(&edit, "parameters", fg_built_record(&values));
    fg_put(&edit, "optimiser_state", fg_built_record(&states));
    return fg_built_record(&edit);
}

/* A table goes by its factor's name, unless a parameter has that too. */
static fg_value by_name(const fg_objective *o, const fg_refits *refits, const double *numbers) {
    fg_builder record = fg_build(o->arena, o->space.block_count);
    FG_EACH_BLOCK(block, &o->space) {
        const fg_refit *refit = refit_of(&o->space, refits, block);
        const fg_variable *namesake =
            refit ? fg_variable_named(o->graphs.whole, refit->factor->name) : NULL;
        if (!namesake || !o->space.block_of[namesake->id]) {
            fg_put(&record, refit ? refit->factor->name : block->variable->name,
                   fg_block_value(o->arena, block, numbers));
        }
    }
    return fg_built_record(&record);
}

static fg_value list_floored(const fg_run *run) {
    fg_builder names = fg_build(run->objective->arena, 0);
    FG_EACH_BLOCK(block, &run->objective->space) {
        if (is_floored(run, block)) {
            fg_push(&names, fg_text(block->variable->name));
        }
    }
    return fg_built_list(&names);
}

static const char *name_rules(const fg_run *run, fg_arena *arena) {
    const char *names = NULL;
    for (int rule = FG_RULE_EM; rule > FG_RULE_AUTO; rule--) {
        if (run->used & 1U << rule) {
            names = names ? fg_arena_printf(arena, "%s+%s", names, fg_rule_names[rule])
                          : fg_rule_names[rule];
        }
    }
    return names ? names : "none";
}

static const char *explain(const fg_run *run, const fg_value *floored, fg_arena *arena) {
    static const char *const endings[] = {
        [FG_STOP_CONVERGED] = "The objective stopped falling.",
        [FG_STOP_STEPS] = "All the steps that were allowed have been taken.",
        [FG_STOP_DEADLINE] = "The deadline passed.",
        [FG_STOP_CANCELLED] = "Training was cancelled.",
        [FG_STOP_DIVERGED] = "Training diverged, and the last finite parameters are kept; lower "
                             "`rate`, or leave `rule` out.",
        [FG_STOP_STALLED] = "No step lowers the objective, though its gradient is not zero: the "
                            "parameters are at the edge of what the model allows, or inference is "
                            "not exact.",
    };
    const char *reason = endings[run->stopped];
    if (run->objective->fault) {
        reason = fg_arena_printf(arena,
                                 "%s Since %s, the objective is F less that of the graph without "
                                 "its data.",
                                 reason, run->objective->fault);
    }
    if (reason && floored->length > 0) {
        reason = fg_arena_printf(arena, "%s The variance in \"%s\" stopped at its floor.", reason,
                                 floored->items[0].text);
    }
    return reason;
}

static const char *copy_text(fg_arena *arena, const char *text) {
    return text ? fg_arena_text(arena, text, strlen(text)) : NULL;
}

fg_status fg_write_result(const fg_run *run, const fg_refits *refits, const double *errors,
                          fg_arena *arena, fg_training *training) {
    const fg_objective *o = run->objective;
    const fg_value edit = write_edit(run, refits);
    const fg_value parameters = by_name(o, refits, run->state.stored);
    const fg_value standard_errors = errors ? by_name(o, refits, errors) : fg_null();
    const fg_value floored = list_floored(run);
    FG_TRY(o->arena->status);

    fg_report report = run->point.report;
    report.method = copy_text(arena, report.method);
    report.free_energy = copy_text(arena, report.free_energy);
    report.reason = explain(run, &floored, arena);
    if (run->options->tolerance > 0 || run->stopped != FG_STOP_STEPS) {
        report.converged = run->stopped == FG_STOP_CONVERGED;
    }
    *training = (fg_training){
        .edit = fg_value_copy(arena, &edit),
        .parameters = fg_value_copy(arena, &parameters),
        .standard_errors = fg_value_copy(arena, &standard_errors),
        .steps = run->steps,
        .trace =
            run->steps > 0 ? fg_arena_copy(arena, run->trace, run->steps, sizeof(double)) : NULL,
        .free_energy = run->point.free_energy,
        .objective = run->point.objective,
        .contrastive = o->fault != NULL,
        .report = report,
        .stopped = run->stopped,
        .rule = name_rules(run, arena),
        .floored = fg_value_copy(arena, &floored),
    };
    return arena->status;
}
