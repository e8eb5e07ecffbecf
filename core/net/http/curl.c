/* Loads libcurl. */
#include "net/http/curl.h"

#include <dlfcn.h>
#include <pthread.h>

Curl curl;
static Error *failure;

static Error *find(void *library, const char *name, void **function)
{
    *function = dlsym(library, name);
    return *function ? NULL : error_new(ERROR_FAILED, CURL_SONAME " has no %s", name);
}

static Error *load(void)
{
    void *library = dlopen(CURL_SONAME, RTLD_LAZY);
    if (!library)
        return error_new(ERROR_FAILED, "cannot load libcurl: %s", dlerror());
#define CURL_FIND(name) TRY(find(library, "curl_" #name, (void **)&curl.name));
    CURL_FUNCTIONS(CURL_FIND)
    CURLcode code = curl.global_init(CURL_GLOBAL_DEFAULT);
    return code ? error_new(ERROR_FAILED, "cannot start libcurl: %s", curl.easy_strerror(code)) : NULL;
}

static void load_once(void)
{
    failure = load();
}

Error *curl_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    return error_copy(failure);
}
