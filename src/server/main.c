/* factord: reads the options, prepares the process, and serves. */
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory.h"
#include "server/server.h"

enum {
    EXIT_USAGE = 2,
    MAX_THREADS = 256,
    THREADS_TO_A_HEAP = 4,
    SPARE_DESCRIPTORS = 64,
    LARGEST_REUSED_BLOCK = 32 << 20, /* the most that malloc allows */
};

static fg_status choose_isa(const char *name, fg_isa *isa, fg_error *error) {
    static const char *const names[] = {
        [FG_ISA_PORTABLE] = "portable", [FG_ISA_AVX2] = "avx2", [FG_ISA_AVX512] = "avx512"};
    const fg_isa best = fg_isa_best();
    *isa = name ? FG_ISA_PORTABLE : best;
    while (name && strcmp(name, names[*isa]) != 0) {
        if ((*isa)++ == best) {
            return FG_FAIL(error, FG_INVALID, "--isa takes portable, avx2 or avx512, up to %s here",
                           names[best]);
        }
    }
    return FG_OK;
}

static fg_status choose_folder(options *settings, char *path, size_t room, fg_error *error) {
    if (settings->data || settings->in_memory) {
        return FG_OK;
    }
    const char *state = secure_getenv("XDG_STATE_HOME");
    const char *home = secure_getenv("HOME");
    if (state && *state == '/') {
        (void)snprintf(path, room, "%s/factord", state);
    } else if (home && *home) {
        (void)snprintf(path, room, "%s/.local/state/factord", home);
    } else {
        return FG_FAIL(error, FG_INVALID, "HOME is not set, so give --data DIR or --in-memory");
    }
    settings->data = path;
    return FG_OK;
}

/* The line of the file that starts with the prefix, less that and its end; or "". */
static const char *find_line(const char *path, const char *prefix, char *line, int room) {
    FILE *file = fopen(path, "re");
    bool found = false;
    while (file && !found && fgets(line, room, file)) {
        found = strncmp(line, prefix, strlen(prefix)) == 0;
    }
    if (file) {
        (void)fclose(file);
    }
    if (!found) {
        return "";
    }
    line[strcspn(line, "\n")] = '\0';
    return line + strlen(prefix);
}

/* Before 1.45, libuv knows the limits of first-version cgroups alone. */
static size_t machine_memory(void) {
    char line[PATH_MAX / 2];
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "/sys/fs/cgroup%s/memory.max",
                   find_line("/proc/self/cgroup", "0::", line, sizeof line));
    const size_t limits[] = {strtoull(find_line(path, "", line, sizeof line), NULL, 10),
                             uv_get_constrained_memory(), uv_get_total_memory()}; /* 0 if unknown */
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < FG_LENGTH(limits); i++) {
        least = limits[i] > 0 ? fg_min_size(least, limits[i]) : least;
    }
    return least;
}

static void fit_to_machine(options *settings) {
    if (settings->threads == 0) {
        settings->threads = uv_available_parallelism();
    }
    settings->threads = fg_min_size(settings->threads, MAX_THREADS);
    if (settings->max_memory == 0) {
        settings->max_memory = machine_memory() / 2;
    }
}

static fg_status allow_descriptors(size_t connections, fg_error *error) {
    const rlim_t needed = connections + SURPLUS_CONNECTIONS + SPARE_DESCRIPTORS;
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_cur > needed ? limit.rlim_cur : needed;
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0) {
        return FG_FAIL(error, FG_INVALID,
                       "%zu connections need %zu open files; raise `ulimit -Hn`, or lower "
                       "--max-connections",
                       connections, (size_t)needed);
    }
    return FG_OK;
}

/* libuv aborts if a descriptor of its own has one of their numbers, and the log would go into it.
 */
static void fill_closed_standard_streams(void) {
    int spare;
    do {
        spare = open("/dev/null", O_RDWR);
    } while (spare >= 0 && spare <= STDERR_FILENO);
    if (spare >= 0) {
        close(spare);
    }
}

/* NOLINTBEGIN(concurrency-mt-unsafe): no thread of ours has started */
static void ignore_signals(void) {
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN); /* a file at its size limit is a storage error like any other */
}

static void tune_malloc(size_t threads) {
    /* Left alone, malloc gives large blocks back at once, and each call faults them in anew. */
    mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED_BLOCK);
    mallopt(M_TRIM_THRESHOLD, 2 * LARGEST_REUSED_BLOCK);

    /* With a heap for each thread, what one has freed is of no use to the next; with one for all,
     * many would queue for its lock. Our arenas call malloc seldom, so a few can share. */
    mallopt(M_ARENA_MAX, (int)(threads + THREADS_TO_A_HEAP - 1) / THREADS_TO_A_HEAP);

    /* Every call takes some large blocks, and each would first have to empty the fast bins. */
    mallopt(M_MXFAST, 0);
}
/* NOLINTEND(concurrency-mt-unsafe) */

static fg_status run(options settings, fg_error *error) {
    char folder[PATH_MAX];
    FG_TRY(choose_folder(&settings, folder, sizeof folder, error));
    if (settings.backup) {
        return store_backup(settings.data, settings.backup, error);
    }
    fg_isa isa;
    FG_TRY(choose_isa(settings.isa, &isa, error));
    FG_TRY(allow_descriptors(settings.max_connections, error));
    fit_to_machine(&settings);
    fill_closed_standard_streams();
    ignore_signals();
    tune_malloc(settings.threads);
    return server_run(&settings, isa, error);
}

static int complain(const fg_error *error, int exit_status) {
    (void)fprintf(stderr, "factord: %s\n", error->detail);
    return exit_status;
}

int main(int argc, char **argv) {
    options settings;
    fg_error error;
    if (options_read(argc, argv, &settings, &error) != FG_OK) {
        return complain(&error, EXIT_USAGE);
    }
    if (settings.help) {
        options_print_help(stdout);
    } else if (settings.version) {
        puts(PACKAGE_STRING);
    } else if (run(settings, &error) != FG_OK) {
        return complain(&error, EXIT_FAILURE);
    }
    return EXIT_SUCCESS;
}
