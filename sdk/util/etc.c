/* Writes a task's own /etc/hosts and /etc/resolv.conf. */
#include "orch/util/etc.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#include "orch/util/text.h"

#define HOSTS "hosts"
#define RESOLV_CONF "resolv.conf"
#define NODE_RESOLV_CONF "/etc/resolv.conf"
#define UPSTREAM_RESOLV_CONF "/run/systemd/resolve/resolv.conf"
#define STUB_ADDRESS "127.0.0.53"

static char *path_of(const OrchHost *host, const char *run_id, const char *name)
{
    return orch_format("%s/%s.%s", host->data_dir, run_id, name);
}

/* A start may be repeated while the task runs with the file mounted, so one that has been written is only written over,
 * and never seen empty. */
static char *write_text(const OrchHost *host, OrchCall *call, const OrchTask *task, const char *name, const char *text)
{
    char *path = path_of(host, task->run_id, name);
    FILE *file = fopen(path, "r+e") ?: fopen(path, "we");
    bool written = file && fputs(text, file) >= 0 && fflush(file) == 0 && ftruncate(fileno(file), ftello(file)) == 0 &&
                   fchmod(fileno(file), 0644) == 0;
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

static char *join_lines(OrchStrings *lines)
{
    orch_strings_add(lines, "%s", "");
    return orch_join(lines, "\n");
}

char *orch_container_hostname(const OrchTask *task)
{
    if (task->hostname)
        return orch_format("%s", task->hostname);
    /* Twelve hexadecimal digits, like the names that engines make up. */
    const char *id = task->alloc_id;
    return task->network_namespace ? orch_format("%.8s%.4s", id, strlen(id) > 9 ? id + 9 : "") : NULL;
}

static bool read_lines(OrchCall *call, const char *path, OrchStrings *lines)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT || orch_fail_for_now(call, ORCH_FAILED, "cannot read %s: %s", path, strerror(errno));
    ORCH_AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;)
        orch_strings_add(lines, "%.*s", (int)strcspn(line, "\n"), line);
    fclose(file);
    return true;
}

bool orch_hosts_text(OrchCall *call, const char *base, const char *hostname, const char *address,
                     const OrchValue *extra_hosts, char **text)
{
    ORCH_AUTO_STRINGS OrchStrings lines = {0};
    if (base && !read_lines(call, base, &lines))
        return false;
    if (lines.count == 0)
        orch_strings_add_pair(&lines, "127.0.0.1\tlocalhost", "::1\tlocalhost ip6-localhost ip6-loopback");
    ORCH_EACH (item, extra_hosts) {
        const char *colon = strchr(item->string, ':');
        if (!is_word(item->string) || !colon || colon == item->string || !is_address(colon + 1))
            return orch_fail(call, ORCH_INVALID,
                             "an extra host must be NAME:ADDRESS, such as \"db:10.0.0.5\", not \"%s\"", item->string);
        orch_strings_add(&lines, "%s\t%.*s", colon + 1, (int)(colon - item->string), item->string);
    }
    if (is_word(hostname))
        orch_strings_add(&lines, "%s\t%s", address ?: "127.0.1.1", hostname);
    *text = join_lines(&lines);
    return true;
}

char *orch_etc_hosts(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchValue *extra_hosts)
{
    char node_name[HOST_NAME_MAX + 1] = "";
    gethostname(node_name, sizeof node_name);
    ORCH_AUTO_FREE char *text = NULL;
    if (!orch_hosts_text(call, NULL, task->hostname ?: node_name, task->address, extra_hosts, &text))
        return NULL;
    return write_text(host, call, task, HOSTS, text);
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

static bool names_only_the_stub(const OrchStrings *lines)
{
    size_t servers = 0, stubs = 0;
    for (size_t i = 0; i < lines->count; i++) {
        const char *rest = orch_skip_prefix(lines->items[i], "nameserver");
        servers += rest != NULL;
        stubs += rest && orch_has_word(rest, " \t\r", STUB_ADDRESS);
    }
    return stubs > 0 && stubs == servers;
}

static bool read_base(OrchCall *call, const char *base, OrchStrings *lines)
{
    if (!read_lines(call, base ?: NODE_RESOLV_CONF, lines))
        return false;
    if (base || !names_only_the_stub(lines) || access(UPSTREAM_RESOLV_CONF, R_OK) != 0)
        return true;
    orch_strings_free(lines);
    *lines = (OrchStrings){0};
    return read_lines(call, UPSTREAM_RESOLV_CONF, lines);
}

bool orch_resolv_conf_text(OrchCall *call, const char *base, const OrchValue *servers, const OrchValue *searches,
                           const OrchValue *options, char **text)
{
    const Directive directives[] = {
        {"nameserver", servers, true}, {"search", searches, false}, {"options", options, false}};
    ORCH_AUTO_STRINGS OrchStrings given = {0}, lines = {0};
    if (!read_base(call, base, &given))
        return false;
    for (size_t at = 0; at < given.count; at++) {
        bool is_replaced = orch_first(searches) && orch_skip_prefix(given.items[at], "domain");
        for (size_t i = 0; i < ORCH_COUNT_OF(directives); i++)
            is_replaced |= orch_first(directives[i].values) && orch_skip_prefix(given.items[at], directives[i].keyword);
        if (!is_replaced)
            orch_strings_add(&lines, "%s", given.items[at]);
    }
    for (size_t i = 0; i < ORCH_COUNT_OF(directives); i++)
        if (!add_directive(call, &directives[i], &lines))
            return false;
    *text = join_lines(&lines);
    return true;
}

char *orch_etc_resolv_conf(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchValue *servers,
                           const OrchValue *searches, const OrchValue *options)
{
    ORCH_AUTO_FREE char *text = NULL;
    if (!orch_resolv_conf_text(call, task->resolv_conf, servers, searches, options, &text))
        return NULL;
    return write_text(host, call, task, RESOLV_CONF, text);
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
