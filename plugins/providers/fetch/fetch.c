/* The artifact plugin for HTTP and git. It runs orch-fetch for each artifact, which keeps libcurl and libarchive, and
 * their parsing of strangers' bytes, out of the agent. It keeps no state, so `self` is the OrchHost. */
#include "orch/artifact.h"
#include "orch/util/helper.h"
#include "orch/util/text.h"
#include "request.h"

static json_t *object_of(const OrchValue *map)
{
    return orch_first(map) ? orch_json_from_value(map) : json_object();
}

static char *request_text(const OrchHost *host, const OrchFetch *given)
{
    const Request request = {.source = given->source,
                             .root = given->root,
                             .task = given->task,
                             .destination = given->destination,
                             .mode = given->mode,
                             .owner = given->owner ?: "",
                             .options = object_of(given->options),
                             .headers = object_of(given->headers),
                             .insecure = given->insecure,
                             .limits = object_of(orch_get(host->node_settings, "artifact"))};
    json_auto_t *json = json_pack(REQUEST_FORMAT, REQUEST_MEMBERS(, request));
    return json_dumps(json, JSON_COMPACT);
}

static bool fetch(void *self, OrchCall *call, const OrchFetch *given)
{
    const OrchHost *host = self;
    ORCH_AUTO_FREE char *program = orch_format("%s/orch-fetch", host->plugin_dir), *request = request_text(host, given);
    if (!request)
        return orch_fail(call, ORCH_INVALID, "an artifact's settings, and the path of its folder, must be UTF-8");
    /* It gets the agent's environment, which has its proxies and certificate authorities. */
    ORCH_AUTO_HELPER OrchHelper helper = {
        .argv = (const char *[]){program, NULL}, .input = request, .supervisor = host};
    if (!orch_helper_run(call, &helper))
        return false;
    if (helper.exit_code == 0)
        return true;
    ORCH_AUTO_FREE char *reason = orch_trimmed(helper.errors);
    if (!*reason)
        return orch_fail_for_now(call, ORCH_FAILED, "orch-fetch ended with status %d", helper.exit_code);
    call->fail(call, &(OrchError){sizeof(OrchError), ORCH_FAILED, helper.exit_code != FETCH_EXIT_FINAL, reason});
    return false;
}

static const void *find_interface(const char *id)
{
    static const char *const prefixes[] = {"http://", "https://",    "http::",      "https::",        "git::", "git://",
                                           "git@",    "github.com/", "gitlab.com/", "bitbucket.org/", NULL};
    static const OrchArtifact artifact = {.size = sizeof artifact, .prefixes = prefixes, .fetch = fetch};
    return strcmp(id, ORCH_ARTIFACT) == 0 ? &artifact : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "fetch",
    .version = PLUGIN_VERSION,
    .summary = "Downloads and unpacks artifacts over HTTP, and clones git repositories.",
    .interface = find_interface,
};
