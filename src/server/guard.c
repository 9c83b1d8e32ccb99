#include "server/guard.h"

#include <string.h>
#include <strings.h>

/* Whether a list, separated by commas, has those `length` characters as an item. */
static bool is_listed(const char *list, const char *text, size_t length) {
    while (list && *(list += strspn(list, ", "))) {
        const size_t size = strcspn(list, ", ");
        if (size == length && strncasecmp(list, text, length) == 0) {
            return true;
        }
        list += size;
    }
    return false;
}

/* An address in figures cannot be rebound. */
static bool is_address(const char *host, size_t length) {
    return host[0] == '[' || strspn(host, "0123456789.") == length;
}

/* Whether the URL, or origin, is that of the Host. */
static bool names_host(const char *url, const char *host) {
    const char *authority = url ? strstr(url, "://") : NULL;
    return authority && host && strcasecmp(authority + 3, host) == 0;
}

static fg_status check_host(const options *settings, const char *host, fg_error *error) {
    if (!host || settings->tokens) {
        return FG_OK;
    }
    const size_t length = strcspn(host, ":");
    if (is_address(host, length) || is_listed("localhost", host, length) ||
        is_listed(settings->allow_host, host, length) || names_host(settings->shard_url, host)) {
        return FG_OK;
    }
    return FG_FAIL(error, FG_FORBIDDEN,
                   "this server does not answer to the name \"%.*s\"; add it to --allow-host",
                   (int)length, host);
}

static bool is_own_origin(const head *headers) {
    const bool browser_says_so =
        headers->fetch_site && strcmp(headers->fetch_site, "same-origin") == 0;
    return browser_says_so || names_host(headers->origin, headers->host);
}

fg_status guard_check_source(const options *settings, const head *headers, bool *listed,
                             fg_error *error) {
    const char *origin = headers->origin;
    *listed = origin && is_listed(settings->allow_origin, origin, strlen(origin));
    FG_TRY(check_host(settings, headers->host, error));
    if (origin && !*listed && !is_own_origin(headers)) {
        return FG_FAIL(error, FG_FORBIDDEN,
                       "pages from %s may not call this server; add it to --allow-origin", origin);
    }
    return FG_OK;
}

/* A link, image or script on another site sends no Origin, yet can start a long read. */
static fg_status check_not_embedded(const head *headers, fg_error *error) {
    const char *site = headers->fetch_site;
    if (!headers->origin && site && strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0) {
        return FG_FAIL(error, FG_FORBIDDEN, "another site's page may not link to this call");
    }
    return FG_OK;
}

static fg_status authenticate(const tokens *known, const char *authorization, grant *given,
                              fg_error *error) {
    static const char scheme[] = "Bearer ";
    if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0) {
        return FG_FAIL(error, FG_UNAUTHORISED, "send a token, as Authorization: Bearer TOKEN");
    }
    const char *token = authorization + strlen(scheme);
    const grant *found = tokens_find(known, token + strspn(token, " "));
    if (!found) {
        return FG_FAIL(error, FG_UNAUTHORISED, "the token is not one of this server's");
    }
    *given = *found;
    return FG_OK;
}

fg_status guard_authorise(const tokens *known, const head *headers, const route *wanted,
                          call *target) {
    fg_error *error = &target->context.error;
    request *asked = &target->request;
    if (wanted->open) {
        return FG_OK;
    }
    FG_TRY(check_not_embedded(headers, error));
    if (known) {
        FG_TRY(authenticate(known, headers->authorization, &asked->grant, error));
    } else {
        asked->grant.may_write = true;
    }
    if (!asked->graph) {
        return FG_OK;
    }
    const operation_kind kind = wanted->operation.kind;
    if (!is_graph_name(asked->graph)) {
        return FG_FAIL(
            error, kind == OPERATION_CREATE ? FG_INVALID : FG_NOT_FOUND,
            "a graph's name is 1 to %d letters, digits and _-.:@~, not starting with a dot",
            MAX_GRAPH_NAME);
    }
    return grant_check(&asked->grant, asked->graph, operation_writes(&wanted->operation), error);
}
