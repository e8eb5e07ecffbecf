/* The starter artifact plugin: the source "text://hello" gives a file named "text" that holds "hello". A real one would
 * download, most simply by running a program with orch/util/helper.h. */
#include <orch/artifact.h>
#include <orch/util/beneath.h>
#include <orch/util/text.h>

#define SCHEME "text://"

static bool fetch(void *self, OrchCall *call, const OrchFetch *request)
{
    (void)self;
    /* To pass over one in silence, such as a checksum, would mislead the job's author. */
    if (orch_first(request->options) || orch_first(request->headers) || request->owner)
        return orch_fail(call, ORCH_INVALID, "a " SCHEME " source takes no options, headers or chown");
    if (orch_equal(request->mode, "dir"))
        return orch_fail(call, ORCH_INVALID, "a " SCHEME " source is a file; set mode to \"any\" or \"file\"");

    ORCH_AUTO_FREE char *path =
        orch_format("%s%s", request->destination, orch_equal(request->mode, "file") ? "" : "/text");
    ORCH_AUTO_CLOSE int fd = orch_beneath_create(request->root, path, 0644);
    if (fd < 0)
        return orch_beneath_fail(call, "make", path);
    const char *text = request->source + strlen(SCHEME);
    return write(fd, text, strlen(text)) == (ssize_t)strlen(text) ||
           orch_fail_for_now(call, ORCH_FAILED, "cannot write all of %s; is the disk full?", path);
}

static const void *find_interface(const char *id)
{
    static const char *const prefixes[] = {SCHEME, NULL};
    static const OrchArtifact artifact = {.size = sizeof artifact, .prefixes = prefixes, .fetch = fetch};
    return strcmp(id, ORCH_ARTIFACT) == 0 ? &artifact : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "starter",
    .version = "0.1.0",
    .summary = "Writes the text of a " SCHEME " source to a file.",
    .interface = find_interface,
};
