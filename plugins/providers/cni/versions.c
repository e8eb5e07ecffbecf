/* Asks the CNI plugins in cni_path for their versions, which each prints when it is run with no command. */
#include "versions.h"

#include <ctype.h>
#include <dirent.h>
#include <sys/stat.h>

#include "chain.h"
#include "networks.h"
#include "orch/util/helper.h"
#include "orch/util/text.h"
#include "orch/util/wait.h"

enum {
    ANSWER_MS = 1000,
    /* A probe has ten seconds. The programs that are left wait for the next one. */
    ALL_ANSWERS_MS = 5000,
    DAY_S = 86400,
};

/* From a line such as "CNI bridge plugin v1.6.2". The next line lists versions of the protocol. */
static json_t *ask_version(OrchCall *call, const char *program)
{
    OrchLocalCall local = orch_local_call(call->cancel_fd(call));
    ORCH_AUTO_HELPER OrchHelper helper = {
        .argv = (const char *[]){program, NULL}, .env = (const char *[]){TOOL_PATH, NULL}, .timeout_ms = ANSWER_MS};
    if (!orch_helper_run(&local.call, &helper))
        return NULL;
    char *line = *helper.errors ? helper.errors : helper.output;
    line[strcspn(line, "\n")] = '\0';
    ORCH_AUTO_STRINGS OrchStrings words = orch_split(line, " \t\r,");
    for (size_t i = 0; i < words.count && helper.exit_code == 0; i++) {
        const char *word = words.items[i];
        if (isdigit((unsigned char)word[*word == 'v']) && strchr(word, '.'))
            return json_string(word) ?: json_string("unknown");
    }
    return json_string("unknown");
}

/* Each program takes some milliseconds, and the node's start waits for them. A package gives all of its files one time,
 * in whole seconds, so one of those answers for the rest. Some stores set every file's time to the first day. */
static char *release_of(const char *folder, const char *name, const struct stat *file)
{
    bool is_packaged = file->st_mtim.tv_nsec == 0 && file->st_mtim.tv_sec > DAY_S;
    return orch_format("%s/%s %lld.%ld %lld", folder, is_packaged ? "" : name, (long long)file->st_mtim.tv_sec,
                       (long)file->st_mtim.tv_nsec, is_packaged ? 0 : (long long)file->st_ctim.tv_sec);
}

static void report_program(const OrchHost *host, OrchCall *call, json_t *known, OrchFacts *facts, const char *folder,
                           const char *name, int64_t deadline_ms)
{
    ORCH_AUTO_FREE char *path = orch_format("%s/%s", folder, name), *used = find_program(host, name);
    struct stat file;
    if (!orch_equal(path, used) || stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return;
    ORCH_AUTO_FREE char *release = release_of(folder, name, &file);
    if (!json_object_get(known, release) && orch_monotonic_ms() < deadline_ms)
        json_object_set_new_nocheck(known, release, ask_version(call, path));
    ORCH_AUTO_FREE char *attribute = orch_format("plugins.cni.version.%s", name);
    facts->attribute(facts, attribute, json_string_value(json_object_get(known, release)) ?: "unknown", ORCH_PROBED,
                     path);
}

void versions_report(const OrchHost *host, OrchCall *call, json_t *known, OrchFacts *facts)
{
    int64_t deadline_ms = orch_monotonic_ms() + ALL_ANSWERS_MS;
    ORCH_AUTO_STRINGS OrchStrings folders = orch_split(setting(host, "cni_path"), ":");
    for (size_t at = 0; at < folders.count; at++) {
        ORCH_AUTO_FREE char *folder = orch_trimmed(folders.items[at]);
        ORCH_AUTO_FREE struct dirent **entries = NULL;
        int count = scandir(folder, &entries, NULL, alphasort);
        for (int i = 0; i < count; i++) {
            report_program(host, call, known, facts, folder, entries[i]->d_name, deadline_ms);
            free(entries[i]);
        }
    }
}
