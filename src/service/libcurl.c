#include "service/libcurl.h"

#include <dlfcn.h>

static fg_status expect_found(const void *found, fg_error *error) {
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started */
    return found ? FG_OK : FG_FAIL(error, FG_INVALID, "--shards needs libcurl: %s", dlerror());
}

fg_status libcurl_open(libcurl *curl, fg_error *error) {
    void *library = dlopen("libcurl.so.4", RTLD_NOW);
    FG_TRY(expect_found(library, error));
#define FIND(name) FG_TRY(expect_found(curl->name = dlsym(library, "curl_" #name), error));
    LIBCURL_FUNCTIONS(FIND)
    return curl->global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK
               ? FG_OK
               : FG_FAIL(error, FG_OVERLOADED, "cannot start libcurl");
}
