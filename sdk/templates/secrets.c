/* The starter secrets plugin. Given this block, ${secret.db.password} is the text "db of default/JOB":
 *
 *     secret "db" {
 *       provider = "starter"
 *       path     = "db"
 *     }
 *
 * A real one would ask its store for what that job may read at that path. */
#include <orch/secrets.h>
#include <orch/util/text.h>

static bool is_word(const char *text)
{
    return !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-")];
}

static bool read_secret(void *self, OrchCall *call, const OrchSecretRequest *request, OrchSecretAnswer *answer)
{
    (void)self;
    if (request->use != ORCH_SECRET_ITEMS)
        return orch_fail(call, ORCH_INVALID, "this provider serves only secret blocks");
    /* Other text would have to be escaped, as orch/util/json.h helps to do. */
    if (!is_word(request->path) || !is_word(request->job_id))
        return orch_fail(call, ORCH_NOT_FOUND, "there is no secret at %s", request->path);
    ORCH_AUTO_FREE char *items =
        orch_format("{\"password\": \"%s of %s/%s\"}", request->path, request->job_namespace, request->job_id);
    answer->give(answer, &(OrchSecret){.size = sizeof(OrchSecret), .content = items});
    return true;
}

static const void *find_interface(const char *id)
{
    static const OrchSecrets secrets = {.size = sizeof secrets, .read = read_secret};
    return strcmp(id, ORCH_SECRETS) == 0 ? &secrets : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "starter",
    .version = "0.1.0",
    .summary = "Makes up a password for each job and path.",
    .interface = find_interface,
};
