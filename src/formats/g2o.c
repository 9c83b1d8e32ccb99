/* Reads g2o's pose graphs, which have a record on each line:
 *
 *     VERTEX_SE2 id x y angle                    VERTEX_SE3:QUAT id x y z qx qy qz qw
 *     EDGE_SE2 from to pose information          EDGE_SE3:QUAT from to pose information
 *     FIX id ...
 *
 * The information is an upper triangle, by rows. The result is an array `pose`, in the order of the
 * ids and starting at the vertices' values, and one plate `edges`. Edges say nothing of where the
 * whole lies, so if no vertex is fixed then the first is. */
#include "formats/g2o.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "formats/catalogue.h"
#include "formats/outline.h"
#include "graph/declaration.h"
#include "math/dense.h"

const fg_g2o_space fg_g2o_spaces[2] = {
    {FG_POSE2, "VERTEX_SE2", "EDGE_SE2", 3, 3, {0, 0, 0}},
    {FG_POSE3, "VERTEX_SE3:QUAT", "EDGE_SE3:QUAT", 7, 6, {0, 0, 0, 0, 0, 0, 1}},
};

static const fg_syntax syntax = {'#', ""};
static const size_t largest_id = ((size_t)1 << 53) - 1;

/* Rows of numbers that are still being added to. */
typedef struct {
    double *numbers;
    size_t count, capacity;
} growing;

/* Ids, each with the line that it is on. */
typedef struct {
    growing ids, lines;
} mentions;

typedef struct {
    fg_scanner scanner;
    fg_arena *scratch, *arena;
    size_t line_count;
    fg_span tag; /* of the current line */
    const fg_g2o_space *space;
    mentions vertices, from, to, fixed;
    growing starts, means, precisions;
    double *ids; /* all that there are, rising */
    size_t id_count;
} reader;

static size_t count_lines(fg_file file) {
    size_t lines = 1;
    const char *end = file.bytes + file.size;
    for (const char *at = file.bytes; (at = memchr(at, '\n', (size_t)(end - at))); at++) {
        lines++;
    }
    return lines;
}

/* NULL if there is no memory. The first row brings room for as many as the file could have. */
static double *add_row(reader *in, growing *rows, size_t width) {
    if (rows->count == rows->capacity) {
        const size_t likely = fg_min_size(in->line_count, fg_scan_room(&in->scanner) / width);
        rows->numbers = fg_arena_grow(in->arena, rows->numbers, &rows->capacity,
                                      likely + 1 + rows->count, width * sizeof(double));
    }
    return rows->numbers ? rows->numbers + width * rows->count++ : NULL;
}

static bool line_goes_on(reader *in) {
    return fg_scan_more(&in->scanner) && in->scanner.line == in->tag.line;
}

static fg_status require_more(reader *in) {
    return line_goes_on(in) ? FG_OK
                            : FG_FAIL_AT(in->scanner.context, in->tag.line, FG_MALFORMED,
                                         "this %.*s line has too few numbers", FG_SPAN(in->tag));
}

static fg_status read_id(reader *in, mentions *list) {
    size_t id;
    FG_TRY(require_more(in));
    FG_TRY(fg_scan_count(&in->scanner, "a vertex's id", 0, largest_id, &id));
    double *kept = add_row(in, &list->ids, 1);
    double *line = add_row(in, &list->lines, 1);
    FG_TRY(in->arena->status);
    *kept = (double)id;
    *line = (double)in->tag.line;
    return FG_OK;
}

static fg_status read_numbers(reader *in, size_t count, double *numbers) {
    for (size_t i = 0; i < count; i++) {
        FG_TRY(require_more(in));
        FG_TRY(fg_scan_number(&in->scanner, "a number", &numbers[i]));
    }
    return FG_OK;
}

static fg_status read_pose(reader *in, growing *poses) {
    double *pose = add_row(in, poses, in->space->size);
    FG_TRY(in->arena->status);
    FG_TRY(read_numbers(in, in->space->size, pose));
    if (in->space->domain == FG_POSE3) {
        const double length = sqrt(fg_dot(4, pose + 3, pose + 3));
        if (!(fabs(length - 1) < 0.1)) {
            return FG_FAIL_AT(in->scanner.context, in->tag.line, FG_INVALID,
                              "the quaternion has the length %g, not 1", length);
        }
        fg_scale(4, fabs(length - 1) > 4 * DBL_EPSILON ? 1 / length : 1, pose + 3);
    }
    return FG_OK;
}

static fg_status read_information(reader *in) {
    const size_t n = in->space->dimension;
    double *matrix = add_row(in, &in->precisions, n * n);
    FG_TRY(in->arena->status);
    for (size_t i = 0; i < n; i++) {
        FG_TRY(read_numbers(in, n - i, matrix + i * n + i));
        for (size_t j = 0; j < i; j++) {
            matrix[i * n + j] = matrix[j * n + i];
        }
    }
    double factor[FG_G2O_MOST_DIMENSION * FG_G2O_MOST_DIMENSION];
    memcpy(factor, matrix, n * n * sizeof *matrix);
    if (!fg_cholesky(n, factor)) {
        return FG_FAIL_AT(in->scanner.context, in->tag.line, FG_INVALID,
                          "the information matrix is not positive definite; it must be an upper "
                          "triangle, by rows");
    }
    return FG_OK;
}

static fg_status read_edge(reader *in) {
    FG_TRY(read_id(in, &in->from));
    FG_TRY(read_id(in, &in->to));
    const size_t last = in->to.ids.count - 1;
    if (in->from.ids.numbers[last] == in->to.ids.numbers[last]) {
        return FG_FAIL_AT(in->scanner.context, in->tag.line, FG_INVALID,
                          "this edge joins a vertex to itself");
    }
    FG_TRY(read_pose(in, &in->means));
    return read_information(in);
}

static fg_status read_record(reader *in) {
    if (fg_span_is(in->tag, "FIX")) {
        do {
            FG_TRY(read_id(in, &in->fixed));
        } while (line_goes_on(in));
        return FG_OK;
    }
    for (size_t i = 0; i < FG_LENGTH(fg_g2o_spaces); i++) {
        const fg_g2o_space *space = &fg_g2o_spaces[i];
        const bool is_edge = fg_span_is(in->tag, space->edge_tag);
        if (!is_edge && !fg_span_is(in->tag, space->vertex_tag)) {
            continue;
        }
        if (in->space && in->space != space) {
            return FG_FAIL_AT(in->scanner.context, in->tag.line, FG_INVALID,
                              "the file mixes SE2 with SE3");
        }
        in->space = space;
        FG_TRY(is_edge ? read_edge(in) : read_id(in, &in->vertices));
        return is_edge ? FG_OK : read_pose(in, &in->starts);
    }
    return FG_FAIL_AT(in->scanner.context, in->tag.line, FG_INVALID,
                      "the tag \"%.*s\" is not supported; those that are: VERTEX_SE2, EDGE_SE2, "
                      "VERTEX_SE3:QUAT, EDGE_SE3:QUAT, FIX",
                      FG_SPAN(in->tag));
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Those of the vertices, or of the edges' ends if the file has no vertices. */
static fg_status list_ids(reader *in) {
    const size_t declared = in->vertices.ids.count;
    const size_t count = declared > 0 ? declared : 2 * in->to.ids.count;
    FG_TRY(fg_spend(in->scanner.context, 200 * (double)count));
    in->ids = FG_TAKE(in->arena, double, count);
    FG_TRY(in->arena->status);
    bool sorted = true;
    for (size_t i = 0; i < count; i++) {
        in->ids[i] = declared > 0 ? in->vertices.ids.numbers[i]
                                  : (i % 2 ? &in->to : &in->from)->ids.numbers[i / 2];
        sorted &= i == 0 || in->ids[i - 1] <= in->ids[i];
    }
    if (!sorted) {
        qsort(in->ids, count, sizeof *in->ids, by_value);
    }
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || in->ids[i] != in->ids[in->id_count - 1]) {
            in->ids[in->id_count++] = in->ids[i];
        }
    }
    return FG_OK;
}

/* Turns each id into its element of the array. */
static fg_status resolve(reader *in, mentions *list) {
    FG_TRY(fg_spend(in->scanner.context, 100 * (double)list->ids.count));
    for (size_t i = 0; i < list->ids.count; i++) {
        double *id = &list->ids.numbers[i];
        if (*id < (double)in->id_count && in->ids[(size_t)*id] == *id) {
            continue;
        }
        const double *found = bsearch(id, in->ids, in->id_count, sizeof *id, by_value);
        if (!found) {
            return FG_FAIL_AT(in->scanner.context, (long)list->lines.numbers[i], FG_INVALID,
                              "there is no vertex %.0f", *id);
        }
        *id = (double)(found - in->ids);
    }
    return FG_OK;
}

static fg_status arrange_starts(reader *in, double **starts) {
    const size_t size = in->space->size;
    *starts = FG_TAKE(in->arena, double, in->id_count *size);
    FG_TRY(in->arena->status);
    fg_fill(in->id_count * size, NAN, *starts);
    for (size_t i = 0; i < in->vertices.ids.count; i++) {
        const size_t element = (size_t)in->vertices.ids.numbers[i];
        if (!isnan((*starts)[element * size])) {
            return FG_FAIL_AT(in->scanner.context, (long)in->vertices.lines.numbers[i], FG_INVALID,
                              "vertex %.0f is declared again", in->ids[element]);
        }
        memcpy(*starts + element * size, in->starts.numbers + i * size, size * sizeof(double));
    }
    return FG_OK;
}

static fg_status anchor(reader *in, const double *starts, fg_outline *outline) {
    bool *is_fixed = FG_ZEROS(in->scratch, bool, in->id_count);
    FG_TRY(in->scratch->status);
    is_fixed[0] = in->fixed.ids.count == 0;
    for (size_t i = 0; i < in->fixed.ids.count; i++) {
        is_fixed[(size_t)in->fixed.ids.numbers[i]] = true;
    }
    for (size_t element = 0; element < in->id_count; element++) {
        if (!is_fixed[element]) {
            continue;
        }
        if (!starts && outline->data.length > 0) {
            return FG_FAIL_AT(in->scanner.context, (long)in->fixed.lines.numbers[1], FG_INVALID,
                              "several vertices are fixed, but no VERTEX lines say where");
        }
        const double *pose = starts ? starts + element * in->space->size : in->space->identity;
        fg_put(&outline->data, fg_arena_printf(in->arena, "pose[%zu]", element),
               fg_tensor(pose, 1, &in->space->size));
    }
    return in->arena->status;
}

static void outline_variables(reader *in, const double *starts, fg_outline *outline) {
    static const char *const keys[] = {"name", "type", "count", "start"};
    const fg_value count = fg_number((double)in->id_count);
    const fg_value poses[] = {
        fg_text("pose"), fg_text(fg_domain_names[in->space->domain]), count,
        starts ? fg_stack(in->arena, starts, in->id_count, 1, &in->space->size) : fg_null()};
    fg_outline_add(&outline->variables, keys, poses, FG_LENGTH(poses), 1);
    if (in->ids[in->id_count - 1] >= count.number) {
        const fg_value ids[] = {fg_text(FG_G2O_IDS), fg_text("real"), count};
        fg_outline_add(&outline->variables, keys, ids, FG_LENGTH(ids), 1);
        fg_put(&outline->data, FG_G2O_IDS, fg_stack(in->arena, in->ids, in->id_count, 0, NULL));
    }
}

static fg_value ends_of(fg_arena *arena, const mentions *ends) {
    return fg_indexed(arena, "pose", fg_stack(arena, ends->ids.numbers, ends->ids.count, 0, NULL));
}

static fg_value each_of(fg_arena *arena, const growing *rows, int rank, const size_t *shape) {
    return fg_each(arena, fg_stack(arena, rows->numbers, rows->count, rank, shape));
}

static void outline_edges(reader *in, fg_outline *outline) {
    static const char *const keys[] = {"name", "type", "of", "given", "mean", "precision"};
    const size_t square[] = {in->space->dimension, in->space->dimension};
    const fg_value plate[] = {fg_text("edges"),
                              fg_text("between"),
                              ends_of(in->arena, &in->to),
                              ends_of(in->arena, &in->from),
                              each_of(in->arena, &in->means, 1, &in->space->size),
                              each_of(in->arena, &in->precisions, 2, square)};
    fg_outline_add(&outline->factors, keys, plate, FG_LENGTH(keys), (long)in->to.lines.numbers[0]);
}

fg_status fg_read_g2o(fg_context *context, fg_file file, fg_arena *scratch, fg_arena *arena,
                      fg_imported *model) {
    reader in = {.scanner = fg_scan(context, fg_whole_file(file), &syntax),
                 .scratch = scratch,
                 .arena = arena,
                 .line_count = count_lines(file)};
    while (fg_scan_more(&in.scanner)) {
        in.tag = fg_scan_word(&in.scanner);
        FG_TRY(read_record(&in));
        FG_TRY(line_goes_on(&in) ? fg_scan_unexpected(&in.scanner, "the end of the line") : FG_OK);
    }
    if (in.means.count == 0) {
        return FG_FAIL_AT(context, 1, FG_INVALID, "the file has no edges");
    }
    FG_TRY(list_ids(&in));
    mentions *const lists[] = {&in.vertices, &in.from, &in.to, &in.fixed};
    for (size_t i = 0; i < FG_LENGTH(lists); i++) {
        FG_TRY(resolve(&in, lists[i]));
    }
    double *starts = NULL;
    FG_TRY(in.starts.count > 0 ? arrange_starts(&in, &starts) : FG_OK);
    fg_outline outline = fg_outline_in(arena, 2, 1);
    FG_TRY(anchor(&in, starts, &outline));
    outline_variables(&in, starts, &outline);
    outline_edges(&in, &outline);
    return fg_outline_finish(&outline, model);
}
