/* Serves the web page. Its files hold nothing of the cluster, so they need no token. */
#include "api/request/route.h"
#include "cmd/orch/ui/files.h"

/* Nothing from elsewhere, nothing inline, and no way for a script to turn text into markup. */
#define POLICY                                                                                                         \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "   \
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

static Error *to_page(Request *request)
{
    exchange_set_header(request->exchange, "Location", "/ui/");
    exchange_fail(request_take(request), 307, "the web page is at /ui/");
    return NULL;
}

/* Whatever is not an asset is one of the page's own addresses. */
static Error *get_file(Request *request)
{
    AUTO_FREE char *folder = xasprintf("assets/%s/", ui_version), *etag = xasprintf("\"%s\"", ui_version);
    const char *asset = text_after(request->argument, folder);
    if (!asset && text_after(request->argument, "assets/"))
        return error_new(ERROR_NOT_FOUND, "this agent has another version of the web page; reload it");
    AUTO_FREE char *name = asset ? xasprintf("assets/%s", asset) : xstrdup("index.html");
    const UiFile *file = ui_files;
    while (file->name && !text_equal(file->name, name))
        file++;
    if (!file->name)
        return error_new(ERROR_NOT_FOUND, "the web page has no file %s", name);
    Exchange *exchange = request_take(request);
    exchange_set_header(exchange, "Content-Security-Policy", POLICY);
    exchange_set_header(exchange, "X-Content-Type-Options", "nosniff");
    exchange_set_header(exchange, "Referrer-Policy", "same-origin");
    exchange_set_header(exchange, "Cache-Control", asset ? "max-age=31536000, immutable" : "no-cache");
    exchange_set_header(exchange, "ETag", etag);
    bool known = text_equal(exchange_header(exchange, "If-None-Match"), etag);
    exchange_reply(exchange, known ? 304 : 200, file->content_type, file->data, known ? 0 : file->size);
    return NULL;
}

const Route ui_routes[] = {
    {"GET", "/", ON_AGENT, "", ABOUT_CLUSTER, to_page},
    {"GET", "/ui", ON_AGENT, "", ABOUT_CLUSTER, to_page},
    {"GET", "/ui/", ON_AGENT, "", ABOUT_CLUSTER, get_file},
    {"GET", "/ui/*", ON_AGENT, "", ABOUT_CLUSTER, get_file},
    {0},
};
