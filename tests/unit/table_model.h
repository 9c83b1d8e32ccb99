/* Discrete models with random tables, as graphs and as sums over every joint state. */
#ifndef TESTS_UNIT_TABLE_MODEL_H
#define TESTS_UNIT_TABLE_MODEL_H

#include "base/random.h"
#include "support.h"

enum { MOST_VARIABLES = 16, MOST_FACTORS = 700, MOST_PORTS = 5 };

typedef struct {
    size_t states, count;
    double *data; /* NaN where unknown */
} model_variable;

/* The slice of a variable that starts here, and is as long as its factor's plate. */
typedef struct {
    size_t variable, start;
} model_port;

typedef enum { WEIGHTS, LOG_WEIGHTS, PROBABILITIES /* of the last port */ } model_entries;

typedef struct {
    model_entries entries;
    size_t rows;
    bool each; /* every row has a table of its own */
    int port_count;
    model_port ports[MOST_PORTS];
    size_t size;
    double *numbers;
} model_factor;

typedef struct {
    fg_random random;
    double spread; /* the logarithms of entries are drawn from within this of 0 */
    double zeros;  /* the share of entries that are impossible */
    size_t variable_count, factor_count;
    model_variable variables[MOST_VARIABLES];
    model_factor factors[MOST_FACTORS];
} table_model;

/* The seed also picks the spread, from mild to far past the range of a double, and the zeros. */
table_model *model_new(uint64_t seed);

size_t model_pick(table_model *model, size_t bound);

/* Each element is observed with the given probability. Returns the variable's number. */
size_t model_add_variable(table_model *model, size_t states, size_t count, double observed);

/* Draws the factor's numbers. */
void model_add_factor(table_model *model, model_factor factor);

/* One row, over the first elements of some variables. */
void model_add_random_factor(table_model *model, size_t most_ports);

/* Its name is its index. */
fg_value model_declare_factor(const table_model *model, size_t index);

const fg_graph *model_graph(const table_model *model);

/* Asks for every belief and each factor's energy, which is read off its counts. */
fg_query query_everything(const fg_graph *graph);

/* The free energy, and the beliefs and energies that the query asks for. */
void assert_same_answer(const fg_query *query, const fg_answer *got, const fg_answer *expected);

/* Infers, and expects what enumeration gives: the same answer, or that the data is impossible.
 * Returns the report's method, or NULL in the second case. */
const char *assert_as_enumerated(const table_model *model, const fg_graph *graph,
                                 const fg_query *query);

/* The best joint state has the least energy of all. Draws are possible, and their frequencies and
 * mean energy are as the marginals and counts say. Unless it is to `enumerate`, it takes the
 * least energy as reported. */
void assert_joint_states(const table_model *model, const fg_graph *graph, size_t draws,
                         bool enumerate);

/* Under ever larger budgets, an exact inference is refused and frees all, until it succeeds. */
void assert_survives_any_budget(const fg_graph *graph, fg_query query);

#endif
