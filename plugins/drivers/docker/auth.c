/* Finds the credentials for a pull: the task's, else those of the operator's file, else the operator's helper's. */
#include <sys/mman.h>

#include "drivers/docker/docker.h"

#define HUB_ADDRESS "https://index.docker.io/v1/"
#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

enum {
    ANSWER_BYTES = 32768,
};

static char *encode_base64url(const char *text)
{
    static const char digits[] = BASE64_DIGITS "-_";
    size_t size = strlen(text), length = 0;
    char *encoded = allocated(calloc(size / 3 + 2, 4));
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
    char *decoded = allocated(calloc(strlen(text) + 1, 1)), *end = decoded;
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
    address = after(address, "https://") ?: after(address, "http://") ?: address;
    address = after(address, "index.docker.io") || after(address, "registry-1.docker.io") ? strchr(address, '.') + 1
                                                                                          : address;
    return formatted("%.*s", (int)strcspn(address, "/"), address);
}

static char *registry_of(const char *reference)
{
    size_t length = strcspn(reference, "/");
    bool is_host = reference[length] && (strcspn(reference, ".:") < length || after(reference, "localhost/"));
    return host_of(is_host ? reference : HUB_ADDRESS);
}

static json_t *entry_for(json_t *map, const char *registry)
{
    const char *address;
    json_t *entry;
    json_object_foreach(map, address, entry)
    {
        AUTO_FREE char *host = host_of(address);
        if (same(host, registry))
            return entry;
    }
    return NULL;
}

static bool ask_helper(const Docker *driver, OrchCall *call, const OrchTask *task, const char *helper,
                       const char *registry, json_t **credentials)
{
    AUTO_FREE char *program = formatted("docker-credential-%s", helper);
    const char *address = same(registry, "docker.io") ? HUB_ADDRESS : registry;
    AUTO_CLOSE int input = memfd_create("input", MFD_CLOEXEC), output = memfd_create("output", MFD_CLOEXEC),
                   errors = memfd_create("errors", MFD_CLOEXEC);
    if (output < 0 || errors < 0 || pwrite(input, address, strlen(address), 0) < 0)
        return orch_fail_for_now(call, ORCH_FAILED, "cannot run %s: %s", program, strerror(errno));
    /* The helper is the operator's, so nothing of the task's, least of all its folder, has a say in what runs. */
    OrchTask bare = *task;
    bare.task_dir = NULL;
    const char *const argv[] = {program, "get", NULL};
    OrchProcess process = {sizeof process, program, .argv = argv, .env = (const char *const *)environ, .work_dir = "/"};
    OrchCommand command = {sizeof command, argv, false, input, output, errors, -1};
    int exit_code = 0;
    if (!driver->host->processes->exec(driver->host, call, &bare, &process, &command, &exit_code))
        return false;
    AUTO_FREE char *text = allocated(calloc(ANSWER_BYTES + 1, 1));
    if (pread(output, text, ANSWER_BYTES, 0) <= 0 && pread(errors, text, ANSWER_BYTES, 0) < 0)
        return orch_fail_for_now(call, ORCH_FAILED, "cannot read what %s said: %s", program, strerror(errno));
    if (exit_code != 0)
        return strstr(text, "credentials not found") ||
               orch_fail_for_now(call, ORCH_FAILED, "%s failed for %s, with the status %d: %.*s", program, registry,
                                 exit_code, (int)strcspn(text, "\n"), text);
    AUTO_JSON json_t *answer = json_loads(text, 0, NULL);
    if (!answer)
        return orch_fail(call, ORCH_FAILED, "%s did not answer in JSON", program);
    const char *user = json_text(answer, "Username"), *secret = json_text(answer, "Secret");
    *credentials = same(user, "<token>") ? json_pack("{ss}", "identitytoken", secret)
                                         : json_pack("{ss ss}", "username", user, "password", secret);
    return true;
}

static json_t *credentials_of(const json_t *entry)
{
    AUTO_FREE char *pair = decode_base64(json_text(entry, "auth"));
    char *password = pair;
    const char *user = strsep(&password, ":");
    if (!password && !*json_text(entry, "username") && !*json_text(entry, "identitytoken"))
        return NULL;
    return json_pack("{ss ss ss}", "username", password ? user : json_text(entry, "username"), "password",
                     password ?: json_text(entry, "password"), "identitytoken", json_text(entry, "identitytoken"));
}

static bool find_credentials(const Docker *driver, OrchCall *call, const OrchTask *task, const char *registry,
                             json_t **credentials)
{
    const OrchValue *own = orch_get(task->config, "auth"), *settings = orch_get(driver->settings, "auth");
    if (given(own, "username") || given(own, "password")) {
        *credentials =
            json_pack("{ss* ss* ss* ss*}", "username", given(own, "username"), "password", given(own, "password"),
                      "email", given(own, "email"), "serveraddress", given(own, "server_address"));
        return true;
    }
    const char *path = given(settings, "config");
    json_error_t error;
    AUTO_JSON json_t *file = path ? json_load_file(path, 0, &error) : NULL;
    if (path && !file) /* A syntax error's text may quote a password. */
        return orch_fail_for_now(call, ORCH_FAILED, "cannot read the docker plugin's auth.config, %s: %s", path,
                                 json_error_code(&error) == json_error_cannot_open_file ? error.text
                                                                                        : "it is not JSON");
    if ((*credentials = credentials_of(entry_for(json_object_get(file, "auths"), registry))))
        return true;
    const char *helpers[] = {json_string_value(entry_for(json_object_get(file, "credHelpers"), registry))
                                 ?: json_string_value(json_object_get(file, "credsStore")),
                             given(settings, "helper")};
    for (size_t i = 0; i < COUNT_OF(helpers) && !*credentials; i++)
        if (helpers[i] && *helpers[i] && !ask_helper(driver, call, task, helpers[i], registry, credentials))
            return false;
    return true;
}

bool auth_header(const Docker *driver, OrchCall *call, const OrchTask *task, const char *reference, char **header)
{
    AUTO_FREE char *registry = registry_of(reference);
    AUTO_JSON json_t *credentials = NULL;
    if (!find_credentials(driver, call, task, registry, &credentials))
        return false;
    if (credentials) {
        AUTO_FREE char *text = allocated(json_dumps(credentials, JSON_COMPACT)), *encoded = encode_base64url(text);
        *header = formatted("X-Registry-Auth: %s", encoded);
    }
    return true;
}
