/* Finds, parses and checks CDI specs. */
#include "spec.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "document.h"
#include "orch/util/text.h"
#include "orch/util/wait.h"

enum {
    MOST_FILE_BYTES = 4 << 20,
    MOST_DEVICES = 1024,
    MOST_NAME_BYTES = 128,
};

const char *edit_task_path(const json_t *edit)
{
    return orch_json_text(edit, json_object_get(edit, "path") ? "path" : "containerPath");
}

const char *edit_host_path(const json_t *edit)
{
    return *orch_json_text(edit, "hostPath") ? orch_json_text(edit, "hostPath") : orch_json_text(edit, "path");
}

json_int_t edit_number(const json_t *edit, const char *key)
{
    int64_t number;
    if (json_is_integer(json_object_get(edit, key)))
        return json_integer_value(json_object_get(edit, key));
    const char *rest = orch_parse_number(orch_json_text(edit, key), &number);
    return rest && !*rest ? number : -1;
}

static bool is_name(const char *name, const char *also)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(also, *at))
            return false;
    return isalnum((unsigned char)*name) && strlen(name) <= MOST_NAME_BYTES;
}

static bool is_kind(const char *kind)
{
    ORCH_AUTO_FREE char *vendor = orch_format("%s", kind);
    char *class = vendor;
    strsep(&class, "/");
    return class && is_name(vendor, "_-.") && is_name(class, "_-.");
}

static bool check_paths(OrchCall *call, const json_t *edit, const char *what)
{
    if (*edit_task_path(edit) != '/')
        return orch_fail(call, ORCH_INVALID, "a %s needs an absolute path in the container, not \"%s\"", what,
                         edit_task_path(edit));
    return *edit_host_path(edit) == '/' ||
           orch_fail(call, ORCH_INVALID, "the %s %s needs an absolute hostPath", what, edit_task_path(edit));
}

static bool check_edits(OrchCall *call, const json_t *edits)
{
    static const char *const lists[] = {"env", "deviceNodes", "mounts", "hooks"};
    if (edits && !json_is_null(edits) && !json_is_object(edits))
        return orch_fail(call, ORCH_INVALID, "containerEdits must be a map");
    for (size_t i = 0; i < ORCH_COUNT_OF(lists); i++) {
        const json_t *list = json_object_get(edits, lists[i]);
        if (list && !json_is_null(list) && !json_is_array(list))
            return orch_fail(call, ORCH_INVALID, "%s must be a list", lists[i]);
    }
    JSON_EACH (variable, json_object_get(edits, "env")) {
        const char *text = json_string_value(variable) ?: "";
        if (*text == '=' || !strchr(text, '='))
            return orch_fail(call, ORCH_INVALID, "an item of env must be NAME=VALUE, not \"%s\"", text);
    }
    JSON_EACH (node, json_object_get(edits, "deviceNodes")) {
        const char *permissions = orch_json_text(node, "permissions");
        if (!check_paths(call, node, "device node"))
            return false;
        if (permissions[strspn(permissions, "rwm")])
            return orch_fail(call, ORCH_INVALID, "permissions must be some of r, w and m, not \"%s\"", permissions);
    }
    JSON_EACH (mount, json_object_get(edits, "mounts"))
        if (!check_paths(call, mount, "mount"))
            return false;
    return true;
}

static json_t *read_device(OrchCall *call, const char *file, json_t *spec, json_t *device)
{
    const char *name = orch_json_text(device, "name");
    if (!is_name(name, "_-.:")) {
        orch_fail(call, ORCH_INVALID, "a device's name must be letters, digits and _-.: and not \"%s\"", name);
        return NULL;
    }
    if (!check_edits(call, json_object_get(device, "containerEdits")))
        return NULL;
    json_t *annotations = json_object();
    json_object_update(annotations, json_object_get(spec, "annotations"));
    json_object_update(annotations, json_object_get(device, "annotations"));
    return json_pack("{sO ss so sO* sO* so}", "kind", json_object_get(spec, "kind"), "name", name, "file",
                     json_string_nocheck(file), "edits", json_object_get(device, "containerEdits"), "common",
                     json_object_get(spec, "containerEdits"), "annotations", annotations);
}

static bool check_head(OrchCall *call, const json_t *spec)
{
    const char *version = orch_json_text(spec, "cdiVersion"), *kind = orch_json_text(spec, "kind");
    size_t count = json_array_size(json_object_get(spec, "devices"));
    if (!orch_skip_prefix(version, "0.") && !orch_skip_prefix(version, "1."))
        return orch_fail(call, ORCH_INVALID, "cdiVersion must be 0.N or 1.N, not \"%s\"", version);
    if (!is_kind(kind))
        return orch_fail(call, ORCH_INVALID, "kind must be VENDOR/CLASS, such as \"nvidia.com/gpu\", not \"%s\"", kind);
    if (count == 0 || count > MOST_DEVICES)
        return orch_fail(call, ORCH_INVALID, "it must list from 1 to %d devices, not %zu", MOST_DEVICES, count);
    return check_edits(call, json_object_get(spec, "containerEdits"));
}

static bool has_ending(const char *name, const char *endings)
{
    const char *ending = strrchr(name, '.');
    return ending && orch_has_word(endings, " ", ending);
}

json_t *spec_parse(OrchCall *call, const char *file, const char *text, size_t size)
{
    json_auto_t *spec = document_parse(call, text, size, has_ending(file, ".json")), *devices = json_array();
    if (!spec || !check_head(call, spec))
        return NULL;
    JSON_EACH (device, json_object_get(spec, "devices"))
        if (json_array_append_new(devices, read_device(call, file, spec, device)) != 0)
            return NULL;
    return json_incref(devices);
}

static json_t *read_file(OrchCall *call, const char *path)
{
    ORCH_AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0) {
        orch_fail(call, ORCH_FAILED, "%s", strerror(errno));
        return NULL;
    }
    if (!S_ISREG(file.st_mode) || file.st_size > MOST_FILE_BYTES) {
        orch_fail(call, ORCH_INVALID, "it is not a file of up to %d MiB", MOST_FILE_BYTES >> 20);
        return NULL;
    }
    ORCH_AUTO_FREE char *text = orch_allocated(malloc((size_t)file.st_size + 1));
    ssize_t size = read(fd, text, (size_t)file.st_size);
    return spec_parse(call, path, text, size > 0 ? (size_t)size : 0);
}

static int is_spec_file(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && has_ending(entry->d_name, ".json .yaml .yml");
}

static void add_file(json_t *by_name, const char *path, OrchFacts *facts)
{
    OrchLocalCall local = orch_local_call(-1);
    json_auto_t *devices = read_file(&local.call, path);
    if (!devices && facts)
        orch_warn(facts, "%s is left out: %s", path, local.message);
    JSON_EACH (device, devices) {
        ORCH_AUTO_FREE char *name =
            orch_format("%s=%s", orch_json_text(device, "kind"), orch_json_text(device, "name"));
        const json_t *first = json_object_get(by_name, name);
        if (!first)
            json_object_set(by_name, name, device);
        else if (facts)
            orch_warn(facts, "%s in %s is left out, since %s has it already", name, path,
                      orch_json_text(first, "file"));
    }
}

/* Maps KIND=NAME to each device. */
static json_t *read_folder(const char *folder, OrchFacts *facts)
{
    json_t *by_name = json_object();
    ORCH_AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_spec_file, alphasort);
    if (count < 0 && errno != ENOENT && facts)
        orch_warn(facts, "cannot read %s, which is in spec_dirs: %s", folder, strerror(errno));
    for (int i = 0; i < count; i++) {
        ORCH_AUTO_FREE char *path = orch_format("%s/%s", folder, entries[i]->d_name);
        add_file(by_name, path, facts);
        free(entries[i]);
    }
    return by_name;
}

json_t *specs_read(const OrchValue *folders, OrchFacts *facts)
{
    json_auto_t *by_name = json_object();
    ORCH_EACH (folder, folders)
        json_object_update_new(by_name, read_folder(folder->string, facts));
    json_t *devices = json_array();
    for (void *at = json_object_iter(by_name); at; at = json_object_iter_next(by_name, at))
        json_array_append(devices, json_object_iter_value(at));
    return devices;
}
