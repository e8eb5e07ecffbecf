/* Reads secrets in the forms that blocks and templates use. */
#include "reads.h"

#include <time.h>

#include "orch/util/text.h"

/* Vault announces no change, so a secret that has no lease is read again this often. */
#define LONGEST_UNREAD_NS (300 * NS_PER_S)

int64_t seconds_at(const json_t *json, const char *path)
{
    json_int_t seconds = json_integer_value(orch_json_at(json, path));
    return seconds <= 0 ? 0 : seconds < INT64_MAX / NS_PER_S / 2 ? seconds * NS_PER_S : INT64_MAX / 2;
}

/* A path in version 2 of the key-value engine may leave out the `part` that follows its mount. Vault tells the engine
 * to whoever may use it. Returns NULL after a failure. */
static char *whole_path(const Session *session, const char *part, bool *is_version_2)
{
    const char *path = session->request->path + strspn(session->request->path, "/");
    ORCH_AUTO_FREE char *lookup = orch_format("sys/internal/ui/mounts/%.*s", (int)strcspn(path, "?"), path);
    json_auto_t *mount = NULL;
    long status = 0;
    if (!api_call(session, lookup, NULL, &mount, &status) && status / 100 != 4)
        return NULL;
    const char *prefix = orch_json_text(mount, "data.path") ?: "";
    *is_version_2 = orch_equal(orch_json_text(mount, "data.options.version"), "2");
    ORCH_AUTO_FREE char *slashed = orch_format("%s/", path);
    const char *rest = orch_skip_prefix(path, prefix) ?: orch_equal(slashed, prefix) ? "" : NULL;
    if (!*is_version_2 || !rest || orch_skip_prefix(rest, "data/") || orch_skip_prefix(rest, "metadata/") ||
        orch_skip_prefix(rest, "subkeys/") || (orch_equal(part, "metadata") && orch_equal(rest, part)))
        return orch_format("%s", path);
    return orch_format("%s%s/%s", prefix, part, rest);
}

static bool give(OrchSecretAnswer *answer, const json_t *content, OrchSecret secret)
{
    ORCH_AUTO_FREE char *text = json_dumps(content, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    secret.size = sizeof secret;
    secret.content = text;
    answer->give(answer, &secret);
    return true;
}

static bool list_names(const Session *session, OrchSecretAnswer *answer)
{
    ORCH_AUTO_FREE char *path = whole_path(session, "metadata", &(bool){false});
    if (!path)
        return false;
    ORCH_AUTO_FREE char *listing = orch_format("%s?list=true", path);
    json_auto_t *found = NULL, *none = json_array();
    long status = 0;
    if (!api_call(session, listing, NULL, &found, &status) && status != 404)
        return false;
    return give(answer, orch_json_at(found, "data.keys") ?: none, (OrchSecret){.ttl_ns = LONGEST_UNREAD_NS});
}

static OrchSecret terms_of(const json_t *found, bool was_written)
{
    const char *lease = orch_json_text(found, "lease_id");
    int64_t ttl_ns = seconds_at(found, "lease_duration"), expires_ns = seconds_at(found, "data.expiration");
    if (lease && *lease)
        return (OrchSecret){.ttl_ns = ttl_ns,
                            .renewable = json_is_true(json_object_get(found, "renewable")),
                            .lease = lease,
                            .is_issued = true};
    if (expires_ns && orch_json_at(found, "data.certificate") && was_written) {
        ttl_ns = expires_ns - time(NULL) * NS_PER_S;
        return (OrchSecret){.ttl_ns = ttl_ns > 0 ? ttl_ns : NS_PER_S, .is_issued = true};
    }
    /* A static role's password says when it is next rotated. */
    if (orch_json_at(found, "data.last_vault_rotation"))
        ttl_ns = seconds_at(found, "data.ttl") + NS_PER_S;
    return (OrchSecret){.ttl_ns = ttl_ns && ttl_ns < LONGEST_UNREAD_NS ? ttl_ns : LONGEST_UNREAD_NS,
                        .is_issued = was_written};
}

static json_t *certificate_of(const json_t *data)
{
    json_t *certificate = json_pack("{sO? sO? sO? sO?}", "Cert", json_object_get(data, "certificate"), "Key",
                                    json_object_get(data, "private_key"), "CA", json_object_get(data, "issuing_ca"),
                                    "CAChain", json_object_get(data, "ca_chain"));
    json_object_set_new(certificate, "Data", json_copy(certificate));
    return certificate;
}

static json_t *document_of(const json_t *found)
{
    return json_pack("{sO? sO? sO? sO? sO?}", "Data", json_object_get(found, "data"), "LeaseID",
                     json_object_get(found, "lease_id"), "LeaseDuration", json_object_get(found, "lease_duration"),
                     "Renewable", json_object_get(found, "renewable"), "Warnings", json_object_get(found, "warnings"));
}

static bool fetch(const Session *session, OrchSecretAnswer *answer)
{
    const OrchSecretRequest *request = session->request;
    bool is_block = request->use == ORCH_SECRET_ITEMS, is_certificate = request->use == ORCH_SECRET_CERTIFICATE;
    bool writes = is_certificate || (!is_block && orch_first(request->arguments)), is_version_2 = false;
    /* The usual form needs no question about its engine, which would double the time. */
    const char *slash = strchr(request->path, '/');
    bool is_whole = is_certificate || (!is_block && !writes && slash && orch_skip_prefix(slash, "/data/"));
    ORCH_AUTO_FREE char *path =
        is_whole ? orch_format("%s", request->path) : whole_path(session, "data", &is_version_2);
    json_auto_t *body = !writes                          ? NULL
                        : orch_first(request->arguments) ? orch_json_from_value(request->arguments)
                                                         : json_object();
    if (body && is_version_2)
        body = json_pack("{so}", "data", body);
    json_auto_t *found = NULL;
    if (!path || !api_call(session, path, body, &found, NULL))
        return false;
    json_t *data = json_object_get(found, "data");
    if (is_block && (is_version_2 || orch_equal(orch_get_string(request->config, "engine"), "kv_v2")))
        data = json_object_get(data, "data");
    if (!json_is_object(data) && (is_block || !writes))
        return orch_fail(session->call, ORCH_NOT_FOUND, "Vault has no data there");
    json_auto_t *content = is_block ? json_incref(data) : is_certificate ? certificate_of(data) : document_of(found);
    return give(answer, content, terms_of(found, writes));
}

bool read_secret(const Session *session, OrchSecretAnswer *answer)
{
    switch (session->request->use) {
    case ORCH_SECRET_NAMES:
        return list_names(session, answer);
    case ORCH_SECRET_ITEMS:
    case ORCH_SECRET_DOCUMENT:
    case ORCH_SECRET_CERTIFICATE:
        return fetch(session, answer);
    }
    return orch_fail(session->call, ORCH_INVALID, "this plugin is too old for that use of a secret");
}
