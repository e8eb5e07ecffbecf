/* Writes the audit log. No line has a header, a query or a body, since any of those may hold a secret. */
#include "api/request/audit.h"

#include <errno.h>
#include <fcntl.h>

#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/log.h"

static void put_map(JsonWriter *json, const char *key, const StringMap *map)
{
    json_put_object(json, key);
    VEC_EACH (pair, map)
        json_put_string(json, pair.key, pair.value);
    json_end_object(json);
}

/* The file is opened for each line, so that whatever rotates it need send no signal. */
static Error *append(const AgentConfig *config, const Buf *line)
{
    AUTO_FREE char *usual = xasprintf("%s/audit/audit.log", config->data_dir);
    const char *path = text_or(config->audit.path, usual);
    AUTO_FREE char *folder = path_parent(path);
    TRY(folder_make(folder, 0700));
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600);
    return fd < 0 ? error_system(errno, "cannot open %s", path) : fd_write_all(fd, path, line->data, line->size);
}

/* With a negative status, the first of the two. */
static Error *write_line(const AuditEntry *entry, const AgentConfig *config, int status)
{
    AUTO_BUF Buf line = {0};
    JsonWriter json = {.out = &line};
    json_begin_object(&json);
    json_put_string(&json, "id", ID_TEXT(entry->id));
    json_put_string(&json, "timestamp", time_format(clock_unix_ns()).text);
    json_put_string(&json, "stage", status < 0 ? "OperationReceived" : "OperationComplete");
    put_map(&json, "auth", &entry->auth);
    put_map(&json, "request", &entry->request);
    if (status >= 0)
        json_put_int(&json, "status_code", status);
    json_end_object(&json);
    buf_add_char(&line, '\n');
    return error_wrap(append(config, &line), "the audit log cannot be written");
}

static bool changes_something(const Request *request)
{
    const Route *route = request->route;
    if (text_equal(route->method, "GET"))
        return text_ends_with(route->path, "/exec") || text_ends_with(route->path, "/gc") ||
               text_equal(route->path, API_SNAPSHOT_PATH);
    return !text_equal(route->path, "/v1/search") && !text_equal(route->path, "/v1/jobs/parse") &&
           !text_equal(route->path, "/v1/validate/job");
}

Error *audit_begin(AuditEntry *entry, const Request *request, const char *namespace_name, const Error *refusal)
{
    if (!request->config->audit.enabled || id_is_set(entry->id) || (!refusal && !changes_something(request)))
        return NULL;
    entry->id = id_new();
    const Rights *rights = request->rights;
    if (rights && rights->token) {
        string_map_set(&entry->auth, "accessor_id", rights->token->accessor);
        string_map_set(&entry->auth, "name", text_or_empty(rights->token->name));
    } else if (rights && rights->alloc) {
        string_map_set(&entry->auth, "alloc_id", ID_TEXT(rights->alloc->id));
        string_map_set(&entry->auth, "task", text_or_empty(rights->task));
    }
    string_map_set(&entry->request, "operation", exchange_method(request->exchange));
    string_map_set(&entry->request, "endpoint", exchange_path(request->exchange));
    string_map_set(&entry->request, "remote_address", exchange_peer(request->exchange));
    string_map_set(&entry->request, "namespace", text_or(namespace_name, request->namespace_name));
    return write_line(entry, request->config, -1);
}

void audit_note(AuditEntry *entry, const char *key, const char *value)
{
    if (id_is_set(entry->id))
        string_map_set(&entry->request, key, text_or_empty(value));
}

void audit_end(AuditEntry *entry, const AgentConfig *config, int status)
{
    if (id_is_set(entry->id))
        log_failure(LEVEL_ERROR, "audit", write_line(entry, config, status));
    string_map_free(&entry->auth);
    string_map_free(&entry->request);
}
