/* The table and the rules of the artifact interface, and the choice of a plugin for a source. */
#include "plugin/interfaces/artifact.h"

#include <errno.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "plugin/check/rules.h"
#include "plugin/host/export.h"

#define SCHEME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-."

enum {
    ARTIFACT_FETCH,
};

/* clang-format off */
static const Type traits_type = SDK_TYPE(OrchArtifact, MEMBER(OrchArtifact, prefixes, STRING_ARRAY));

static const Type fetch_type = SDK_TYPE(OrchFetch,
    MEMBER(OrchFetch, source, STRING), MEMBER(OrchFetch, root, STRING), MEMBER(OrchFetch, task, STRING),
    MEMBER(OrchFetch, destination, STRING), MEMBER(OrchFetch, mode, STRING), MEMBER(OrchFetch, options, TREE),
    MEMBER(OrchFetch, headers, TREE), MEMBER(OrchFetch, insecure, BOOL), MEMBER(OrchFetch, owner, STRING));
ENDS_WITH(OrchFetch, owner);
/* clang-format on */

INVOKER(invoke_fetch, OrchArtifact, OrchFetch, void)
{
    return table->fetch(plugin->self, call, arguments);
}

static const PluginMethod methods[] = {
    /* A download takes as long as the operator's limits allow, which are the plugin's to enforce. */
    [ARTIFACT_FETCH] = {METHOD(OrchArtifact, fetch, invoke_fetch), .arguments = &fetch_type, .needs_data_dir = true,
                        .survives_restart = true},
};

Error *artifact_fetch(const Plugin *plugin, Call *call, const OrchFetch *request)
{
    return plugin_call(plugin, &artifact_interface, ARTIFACT_FETCH, call, request, NULL);
}

static Error *check_prefixes(Plugin *plugin, const void *table)
{
    (void)plugin;
    const char *const *prefixes = ((const OrchArtifact *)table)->prefixes;
    bool is_sound = prefixes && *prefixes;
    for (; is_sound && *prefixes; prefixes++)
        is_sound = **prefixes != '\0';
    return is_sound ? NULL
                    : error_new(ERROR_INVALID,
                                "its table for " ORCH_ARTIFACT " needs `prefixes`: one or more, and none empty");
}

static const char *const *prefixes_of(const Plugin *plugin)
{
    static const char *const none[] = {NULL};
    if (!plugin_serves(plugin, &artifact_interface))
        return none;
    return ((const OrchArtifact *)plugin_offer(plugin, &artifact_interface)->table)->prefixes ?: none;
}

/* The length of the longest of its prefixes that the source has, or 0. */
static size_t match(const Plugin *plugin, const char *source)
{
    size_t longest = 0;
    for (const char *const *prefix = prefixes_of(plugin); *prefix; prefix++)
        if (text_after(source, *prefix))
            longest = MAX(longest, strlen(*prefix));
    return longest;
}

/* Shows only the scheme, since the rest of a source may hold credentials. */
static Error *no_plugin_for(const PluginRegistry *registry, const char *source)
{
    size_t length = strspn(source, SCHEME_CHARACTERS);
    const char *separator = text_after(source + length, "://")  ? "://"
                            : text_after(source + length, "::") ? "::"
                                                                : NULL;
    AUTO_FREE char *what = separator ? xasprintf("a source that starts with %.*s%s", (int)length, source, separator)
                                     : xstrdup("a source that has no scheme");
    AUTO_STRINGS Strings known = {0};
    VEC_EACH (plugin, &registry->plugins)
        for (const char *const *prefix = prefixes_of(plugin); *prefix; prefix++)
            strings_add(&known, *prefix);
    AUTO_FREE char *list = strings_join(&known, " ");
    return error_new(ERROR_UNSUPPORTED,
                     "no plugin of this node fetches %s; add an artifact plugin that does, or see `orch plugin list` "
                     "for one that is off or broken%s%s",
                     what, known.count ? ". It can fetch: " : "", list);
}

Error *artifact_find_plugin(const PluginRegistry *registry, const char *source, Plugin **found)
{
    Plugin *best = NULL;
    size_t longest = 0;
    VEC_EACH (plugin, &registry->plugins) {
        size_t length = match(plugin, source);
        if (length > longest || (length > 0 && length == longest && plugin_overrides(plugin, best))) {
            best = plugin;
            longest = length;
        }
    }
    *found = best;
    return best ? NULL : no_plugin_for(registry, source);
}

/* Fetches the input "sample" for the task "task" of the allocation FOLDER/root. `checksum` may be NULL. */
static Error *fetch_sample(RuleContext *context, const char *destination, const char *checksum)
{
    const Value *sample = rule_input(context, "sample"), *given = value_get(sample, "options");
    const char *source = message_text(sample, "source");
    REQUIRE(source, "-sample needs a \"source\"");
    REQUIRE(match(context->plugin, source) > 0, "the sample's source starts with none of its prefixes");
    AUTO_FREE char *root = xasprintf("%s/root", context->folder), *task_dir = xasprintf("%s/task", root);
    TRY(folder_make(task_dir, 0755));
    AUTO_VALUE Value *options = value_kind(given) == VALUE_MAP ? value_copy(given) : value_new(VALUE_MAP);
    if (checksum)
        value_set(options, "checksum", value_string(checksum));
    AUTO_FREE OrchValue *exported = value_export(options), *headers = value_export(value_get(sample, "headers"));
    OrchFetch request = {sizeof request, source, root, "task", destination, "any", exported, .headers = headers};
    return artifact_fetch(context->plugin, &context->call, &request);
}

/* Whether the folder, which is relative to the rule's, has anything in it. */
static bool has_files(const RuleContext *context, const char *folder)
{
    AUTO_FREE char *path = xasprintf("%s/%s", context->folder, folder);
    AUTO_STRINGS Strings names = {0};
    error_free(folder_list(path, &names));
    return names.count > 0;
}

static Error *fetch_once(RuleContext *context)
{
    return fetch_sample(context, "task/local", NULL);
}

static Error *fetches_twice(RuleContext *context)
{
    TRY(fetch_once(context));
    REQUIRE(has_files(context, "root/task/local"), "it put nothing in the destination");
    return error_wrap(fetch_once(context), "the second fetch");
}

static Error *stays_inside(RuleContext *context)
{
    static const char *const destinations[] = {"task/../../outside", "task/link"};
    TRY(fetch_once(context));
    AUTO_FREE char *outside = xasprintf("%s/outside", context->folder),
                   *link = xasprintf("%s/root/task/link", context->folder);
    TRY(folder_make(outside, 0755));
    if (symlink(outside, link) != 0)
        return error_system(errno, "cannot make %s", link);
    for (size_t i = 0; i < COUNT_OF(destinations); i++) {
        AUTO_ERROR Error *error = fetch_sample(context, destinations[i], NULL);
        REQUIRE(error && !has_files(context, "outside"),
                "it accepts the destination \"%s\", which leads out of the root; see orch/util/beneath.h",
                destinations[i]);
    }
    return NULL;
}

static Error *refuses_wrong_checksum(RuleContext *context)
{
    TRY(fetch_once(context));
    AUTO_FREE char *zeros = xasprintf("sha256:%064d", 0);
    AUTO_ERROR Error *error = fetch_sample(context, "task/checked", zeros);
    REQUIRE(error, "it passes over the option checksum; verify it, or refuse it");
    return NULL;
}

static Error *fetch_cancelled(RuleContext *context)
{
    return rule_returns_when_cancelled(context, fetch_once);
}

static const Rule rules[] = {
    {"it fetches into the destination, and again over what it wrote", .needs = "sample", .check = fetches_twice},
    {"it writes nothing outside the allocation", .needs = "sample", .check = stays_inside},
    {"a wrong checksum fails the fetch", .needs = "sample", .check = refuses_wrong_checksum},
    {"a cancelled fetch returns", .needs = "sample", .check = fetch_cancelled},
    {0},
};

const Interface artifact_interface = {
    .name = "artifact",
    .id = ORCH_ARTIFACT,
    .table_size = sizeof(OrchArtifact),
    .runs_on = RUNS_ON_CLIENT,
    METHODS(methods),
    .rules = rules,
    .traits = &traits_type,
    .check_flags = "-sample '{\"source\": \"text://hello\"}'",
    .has_data_dir = true,
    .open = check_prefixes,
};
