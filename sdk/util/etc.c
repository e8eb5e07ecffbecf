/* Writes a task's own /etc/hosts and /etc/resolv.conf. */
#include "orch/util/etc.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#include "orch/util/text.h"

#define HOSTS "hosts"
#define RESOLV_CONF "resolv.conf"

static char *path_of(const OrchHost *host, const char *run_id, const char *name)
{
    return orch_format("%s/%s.%s", host->data_dir, run_id, name);
}

/* A start may be repeated while the task runs with the file mounted, so one that has been written is only written over,
 * and never seen empty. */
static char *write_lines(const OrchHost *host, OrchCall *call, const OrchTask *task, const char *name,
                         const OrchStrings *lines)
{
    char *path = path_of(host, task->run_id, name);
    FILE *file = fopen(path, "r+e") ?: fopen(path, "we");
    for (size_t i = 0; file && i < lines->count; i++)
        fprintf(file, "%s\n", lines->items[i]);
    bool written =
        file && fflush(file) == 0 && ftruncate(fileno(file), ftello(file)) == 0 && fchmod(fileno(file), 0644) == 0;
    if (file && fclose(file) == 0 && written)
        return path;
    orch_fail_for_now(call, ORCH_FAILED, "cannot write %s: %s", path, strerror(errno));
    free(path);
    return NULL;
}

/* Anything else would add a field or a line of its own to the file. */
static bool is_word(const char *text)
{
    return *text && !strpbrk(text, " \t\r\n#;");
}

static bool is_address(const char *text)
{
    struct in6_addr address;
    return inet_pton(AF_INET, text, &address) == 1 || inet_pton(AF_INET6, text, &address) == 1;
}

char *orch_etc_hosts(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchValue *extra_hosts)
{
    ORCH_AUTO_STRINGS OrchStrings lines = {0};
    orch_strings_add_pair(&lines, "127.0.0.1\tlocalhost", "::1\tlocalhost ip6-localhost ip6-loopback");
    ORCH_EACH (item, extra_hosts) {
        const char *colon = strchr(item->string, ':');
        if (!is_word(item->string) || !colon || colon == item->string || !is_address(colon + 1)) {
            orch_fail(call, ORCH_INVALID, "an extra host must be NAME:ADDRESS, such as \"db:10.0.0.5\", not \"%s\"",
                      item->string);
            return NULL;
        }
        orch_strings_add(&lines, "%s\t%.*s", colon + 1, (int)(colon - item->string), item->string);
    }
    char node_name[HOST_NAME_MAX + 1] = "";
    gethostname(node_name, sizeof node_name);
    if (is_word(task->hostname ?: node_name))
        orch_strings_add(&lines, "127.0.1.1\t%s", task->hostname ?: node_name);
    return write_lines(host, call, task, HOSTS, &lines);
}

/* The lines of a resolv.conf that start with one keyword. */
typedef struct {
    const char *keyword;
    const OrchValue *values;
    bool are_addresses; /* and so have a line each */
} Directive;

static bool add_directive(OrchCall *call, const Directive *directive, OrchStrings *lines)
{
    ORCH_EACH (item, directive->values) {
        if (!(directive->are_addresses ? is_address : is_word)(item->string))
            return orch_fail(call, ORCH_INVALID, "resolv.conf's %s takes %s, not \"%s\"", directive->keyword,
                             directive->are_addresses ? "IP addresses" : "single words", item->string);
        if (directive->are_addresses || item == orch_first(directive->values))
            orch_strings_add(lines, "%s", directive->keyword);
        ORCH_AUTO_FREE char *start = lines->items[lines->count - 1];
        lines->items[lines->count - 1] = orch_format("%s %s", start, item->string);
    }
    return true;
}

static bool copy_other_lines(OrchCall *call, const char *path, const Directive *directives, size_t count,
                             OrchStrings *lines)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT || orch_fail_for_now(call, ORCH_FAILED, "cannot read %s: %s", path, strerror(errno));
    ORCH_AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        bool is_replaced = false;
        for (size_t i = 0; i < count; i++)
            is_replaced |= orch_first(directives[i].values) && orch_skip_prefix(line, directives[i].keyword);
        if (!is_replaced)
            orch_strings_add(lines, "%.*s", (int)strcspn(line, "\n"), line);
    }
    fclose(file);
    return true;
}

char *orch_etc_resolv_conf(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchValue *servers,
                           const OrchValue *searches, const OrchValue *options)
{
    const Directive directives[] = {
        {"nameserver", servers, true}, {"search", searches, false}, {"options", options, false}};
    ORCH_AUTO_STRINGS OrchStrings lines = {0};
    if (!copy_other_lines(call, task->resolv_conf ?: "/etc/resolv.conf", directives, ORCH_COUNT_OF(directives), &lines))
        return NULL;
    for (size_t i = 0; i < ORCH_COUNT_OF(directives); i++)
        if (!add_directive(call, &directives[i], &lines))
            return NULL;
    return write_lines(host, call, task, RESOLV_CONF, &lines);
}

static bool remove_file(const OrchHost *host, OrchCall *call, const char *run_id, const char *name)
{
    ORCH_AUTO_FREE char *path = path_of(host, run_id, name);
    return unlink(path) == 0 || errno == ENOENT ||
           orch_fail_for_now(call, ORCH_FAILED, "cannot remove %s: %s", path, strerror(errno));
}

bool orch_etc_remove(const OrchHost *host, OrchCall *call, const char *run_id)
{
    return remove_file(host, call, run_id, HOSTS) && remove_file(host, call, run_id, RESOLV_CONF);
}
