#include "server/tokens.h"

#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "server/secret.h"

enum { DIGEST_BYTES = 32, SHORTEST_TOKEN = 16, MOST_WORDS = 4 };

typedef struct {
    unsigned char digest[DIGEST_BYTES];
    grant grant;
} token_entry;

struct tokens {
    size_t bytes, count;
    token_entry entries[];
};

static bool digest_of(const char *token, unsigned char *digest) {
    return gnutls_hash_fast(GNUTLS_DIG_SHA256, token, strlen(token), digest) == 0;
}

/* Cuts the line into words, up to a comment. Stops at one word too many. */
static size_t split_words(char *line, const char **words) {
    size_t count = 0;
    char *rest;
    for (char *word = strtok_r(line, " \t\r", &rest); word && *word != '#' && count <= MOST_WORDS;
         word = strtok_r(NULL, " \t\r", &rest)) {
        words[count++] = word;
    }
    return count;
}

/* Returns what is wrong with the line, or NULL. */
static const char *add_line(tokens *known, char *line) {
    const char *words[MOST_WORDS + 1] = {[MOST_WORDS - 1] = ""};
    const size_t count = split_words(line, words);
    if (count == 0) {
        return NULL;
    }
    if (count < MOST_WORDS - 1 || count > MOST_WORDS ||
        (strcmp(words[1], "read") != 0 && strcmp(words[1], "write") != 0)) {
        return "expected HOLDER read|write TOKEN [PREFIX]";
    }
    const char *holder = words[0], *role = words[1], *token = words[2], *prefix = words[3];
    token_entry *entry = &known->entries[known->count];
    if (strlen(holder) >= sizeof entry->grant.holder) {
        return "the holder's name is too long";
    }
    if (strlen(token) < SHORTEST_TOKEN) {
        return "a token needs 16 characters or more; make one with `openssl rand -hex 24`";
    }
    if (*prefix && !is_graph_name(prefix)) {
        return "no graph's name can start with that prefix";
    }
    if (tokens_find(known, token)) {
        return "that token is on an earlier line too";
    }
    if (!digest_of(token, entry->digest)) {
        return "SHA-256 is not available";
    }
    entry->grant.may_write = strcmp(role, "write") == 0;
    (void)snprintf(entry->grant.holder, sizeof entry->grant.holder, "%s", holder);
    (void)snprintf(entry->grant.prefix, sizeof entry->grant.prefix, "%s", prefix);
    known->count++;
    return NULL;
}

static fg_status add_lines(tokens *known, const char *path, char *text, fg_error *error) {
    text += fg_utf8_mark(text, strlen(text));
    for (long number = 1; text; number++) {
        const char *fault = add_line(known, strsep(&text, "\n"));
        if (fault) {
            return FG_FAIL(error, FG_INVALID, "%s, line %ld: %s", path, number, fault);
        }
    }
    return known->count > 0 ? FG_OK : FG_FAIL(error, FG_INVALID, "%s holds no tokens", path);
}

static size_t count_lines(const char *text) {
    size_t lines = 1;
    for (; *text; text++) {
        lines += *text == '\n';
    }
    return lines;
}

fg_status tokens_load(const char *path, tokens **loaded, fg_error *error) {
    secret file;
    FG_TRY(secret_load(path, &file, error));
    const size_t bytes = sizeof(tokens) + count_lines(file.text) * sizeof(token_entry);
    tokens *known = fg_allocate(NULL, bytes, error);
    if (known) {
        *known = (tokens){.bytes = bytes};
    }
    const fg_status status = known ? add_lines(known, path, file.text, error) : error->status;
    secret_free(&file);
    if (status != FG_OK) {
        tokens_free(known);
        return status;
    }
    *loaded = known;
    return FG_OK;
}

void tokens_free(tokens *known) {
    if (known) {
        fg_deallocate(NULL, known, known->bytes);
    }
}

const grant *tokens_find(const tokens *known, const char *token) {
    unsigned char digest[DIGEST_BYTES];
    if (!digest_of(token, digest)) {
        return NULL;
    }
    const grant *found = NULL;
    for (size_t i = 0; i < known->count; i++) {
        if (gnutls_memcmp(digest, known->entries[i].digest, sizeof digest) == 0) {
            found = &known->entries[i].grant;
        }
    }
    return found;
}
