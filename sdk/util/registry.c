/* Finds the credentials for a pull: the task's, else those of the operator's file, else the operator's helper's. */
#include "orch/util/registry.h"

#include "orch/util/helper.h"
#include "orch/util/text.h"

#define HUB_ADDRESS "https://index.docker.io/v1/"
#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

static char *encode_base64url(const char *text)
{
    static const char digits[] = BASE64_DIGITS "-_";
    size_t size = strlen(text), length = 0;
    char *encoded = orch_allocated(calloc(size / 3 + 2, 4));
    for (size_t bit = 0; bit < size * 8; bit += 6) {
        unsigned pair = (unsigned)(unsigned char)text[bit / 8] << 8 | (unsigned char)text[bit / 8 + 1];
        encoded[length++] = digits[pair >> (10 - bit % 8) & 63];
    }
    while (length % 4)
        encoded[length++] = '=';
    return encoded;
}

/* Stops at the first character that is not a digit. */
static char *decode_base64(const char *text)
{
    static const char digits[] = BASE64_DIGITS "+/";
    char *decoded = orch_allocated(calloc(strlen(text) + 1, 1)), *end = decoded;
    unsigned held = 0, bits = 0;
    for (const char *digit; *text && (digit = strchr(digits, *text)); text++) {
        held = (held << 6 | (unsigned)(digit - digits)) & 0xffff;
        if ((bits += 6) >= 8)
            *end++ = (char)(held >> (bits -= 8));
    }
    return decoded;
}

/* The host of an address such as "https://registry.example/v2/", with one name for all of Docker Hub's. */
static char *host_of(const char *address)
{
    address = orch_skip_prefix(address, "https://") ?: orch_skip_prefix(address, "http://") ?: address;
    ORCH_AUTO_FREE char *host = orch_format("%.*s", (int)strcspn(address, "/"), address);
    return orch_format("%s", orch_has_word("index.docker.io registry-1.docker.io", " ", host) ? "docker.io" : host);
}

char *orch_registry_of(const char *reference)
{
    size_t length = strcspn(reference, "/");
    bool is_host =
        reference[length] && (strcspn(reference, ".:") < length || orch_skip_prefix(reference, "localhost/"));
    return host_of(is_host ? reference : HUB_ADDRESS);
}

static json_t *entry_for(json_t *map, const char *registry)
{
    const char *address;
    json_t *entry;
    json_object_foreach(map, address, entry)
    {
        ORCH_AUTO_FREE char *host = host_of(address);
        if (orch_equal(host, registry))
            return entry;
    }
    return NULL;
}

static bool ask_helper(const OrchHost *host, OrchCall *call, const char *name, const char *registry,
                       json_t **credentials)
{
    ORCH_AUTO_FREE char *program = orch_format("docker-credential-%s", name);
    ORCH_AUTO_HELPER OrchHelper helper = {
        .argv = (const char *const[]){program, "get", NULL},
        .input = orch_equal(registry, "docker.io") ? HUB_ADDRESS : registry,
        .supervisor = host,
    };
    if (!orch_helper_run(call, &helper))
        return false;
    const char *text = *helper.output ? helper.output : helper.errors;
    if (helper.exit_code != 0)
        return strstr(text, "credentials not found") ||
               orch_fail_for_now(call, ORCH_FAILED, "%s failed for %s, with the status %d: %.*s", program, registry,
                                 helper.exit_code, (int)strcspn(text, "\n"), text);
    json_auto_t *answer = json_loads(text, 0, NULL);
    if (!answer)
        return orch_fail(call, ORCH_FAILED, "%s did not answer in JSON", program);
    const char *user = orch_json_text(answer, "Username"), *secret = orch_json_text(answer, "Secret");
    *credentials = orch_equal(user, "<token>") ? json_pack("{ss}", "identitytoken", secret)
                                               : json_pack("{ss ss}", "username", user, "password", secret);
    return true;
}

static json_t *credentials_of(const json_t *entry)
{
    ORCH_AUTO_FREE char *pair = decode_base64(orch_json_text(entry, "auth"));
    char *password = pair;
    const char *user = strsep(&password, ":");
    if (!password && !*orch_json_text(entry, "username") && !*orch_json_text(entry, "identitytoken"))
        return NULL;
    return json_pack("{ss ss ss}", "username", password ? user : orch_json_text(entry, "username"), "password",
                     password ?: orch_json_text(entry, "password"), "identitytoken",
                     orch_json_text(entry, "identitytoken"));
}

bool orch_registry_credentials(const OrchHost *host, OrchCall *call, const OrchRegistryAuth *auth, const char *image,
                               json_t **credentials)
{
    ORCH_AUTO_FREE char *registry = orch_registry_of(image);
    const OrchValue *own = auth->of_task, *settings = auth->of_operator;
    *credentials = NULL;
    if (orch_get_nonempty(own, "username") || orch_get_nonempty(own, "password")) {
        *credentials = json_pack("{ss* ss* ss* ss*}", "username", orch_get_nonempty(own, "username"), "password",
                                 orch_get_nonempty(own, "password"), "email", orch_get_nonempty(own, "email"),
                                 "serveraddress", orch_get_nonempty(own, "server_address"));
        return true;
    }
    const char *path = orch_get_nonempty(settings, "config");
    json_error_t error;
    json_auto_t *file = path ? json_load_file(path, 0, &error) : NULL;
    if (path && !file) /* A syntax error's text may quote a password. */
        return orch_fail_for_now(
            call, ORCH_FAILED, "cannot read the %s plugin's auth.config, %s: %s", auth->plugin_name, path,
            json_error_code(&error) == json_error_cannot_open_file ? error.text : "it is not JSON");
    if ((*credentials = credentials_of(entry_for(json_object_get(file, "auths"), registry))))
        return true;
    const char *helpers[] = {json_string_value(entry_for(json_object_get(file, "credHelpers"), registry))
                                 ?: json_string_value(json_object_get(file, "credsStore")),
                             orch_get_nonempty(settings, "helper")};
    for (size_t i = 0; i < ORCH_COUNT_OF(helpers) && !*credentials; i++)
        if (helpers[i] && *helpers[i] && !ask_helper(host, call, helpers[i], registry, credentials))
            return false;
    return true;
}

char *orch_registry_encode(const json_t *credentials)
{
    ORCH_AUTO_FREE char *text = orch_allocated(json_dumps(credentials, JSON_COMPACT));
    return encode_base64url(text);
}
