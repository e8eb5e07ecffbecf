/* An interface of the SDK, as one table: its id, where it runs, its methods and its rules. Loading, isolation,
 * `plugin list`, `plugin check` and `plugin new` walk these tables, and know no interface by name.
 *
 * Each file interfaces/NAME.c defines NAME_interface, and the build lists them all in `plugin_interfaces`. */
#pragma once

#include "base/loop/call.h"
#include "plugin/host/marshal.h"
#include "plugin/host/plugin.h"

typedef struct Rule Rule;

/* Calls the function in `table`, the plugin's copy of the SDK's struct, in the process in which the plugin runs. */
typedef bool Invoker(const Plugin *plugin, const void *table, OrchCall *call, const void *arguments, void *results);

/* Heads the body of a static Invoker, in which `table`, `arguments` and `results` have these types. */
#define INVOKER(name, Table, Arguments, Results)                                                                       \
    static bool name##_typed(const Plugin *, const Table *, OrchCall *, const Arguments *, Results *);                 \
    static bool name(const Plugin *plugin, const void *table, OrchCall *call, const void *arguments, void *results)    \
    {                                                                                                                  \
        return name##_typed(plugin, table, call, arguments, results);                                                  \
    }                                                                                                                  \
    static bool name##_typed(const Plugin *plugin, __attribute__((unused)) const Table *table, OrchCall *call,         \
                             __attribute__((unused)) const Arguments *arguments,                                       \
                             __attribute__((unused)) Results *results)

typedef struct {
    const char *name;
    size_t offset; /* of its function in the SDK's struct */
    Invoker *invoke;
    const Type *arguments, *results; /* NULL for none */
    int64_t timeout_ns;              /* from its start or its last report of progress; 0 for none */

    /* Whether `invoke` can do without the function. If this is NULL, a plugin that lacks the function does not load. */
    bool (*has_default)(const void *table);
    /* For a method that is in a struct of its own, which a plugin may leave out: that struct's id, and what a plugin
     * without it cannot do, such as "send signals". */
    const char *extension, *ability;
    bool needs_data_dir; /* OrchHost.data_dir is made first */
    /* It is safe to repeat. It waits for a helper that is down, and is sent once more if the helper dies under it. */
    bool survives_restart;
} PluginMethod;

/* Begins a row of a method table. */
#define METHOD(Table, function, invoker) .name = #function, .offset = offsetof(Table, function), .invoke = (invoker)

struct Interface {
    const char *name; /* as users write it; `plugin new` copies sdk/templates/NAME.c */
    const char *id;
    size_t table_size;
    AgentRole runs_on;
    const PluginMethod *methods;
    size_t method_count; /* at most 32 */
    const Rule *rules;   /* for `plugin check`; ends with a zeroed row */

    /* The rest is optional. */
    const PluginMethod *probe; /* the method whose results are the node's Facts */
    const Type *traits;      /* the members of the SDK's struct that are data, which the core reads even if isolated */
    const char *check_flags; /* what `plugin check` needs to try the template */
    bool has_data_dir;       /* the plugin gets a private folder, and may run supervised processes */
    bool in_process;         /* the core calls the SDK's struct directly, so a plugin that serves it is not isolated */
    bool fails_closed;       /* work is refused while a plugin of it is broken: see plugin_guess_offers */
    /* Checks and reads the struct when the plugin's file is opened. */
    Error *(*open)(Plugin *plugin, const void *table);
};

#define METHODS(array) .methods = (array), .method_count = COUNT_OF(array)

/* Sorted by name; ends with NULL. */
extern const Interface *const plugin_interfaces[];

#define INTERFACE_EACH(each) for (const Interface *const *at_ = plugin_interfaces, *each; (each = *at_); at_++)

/* These give NULL if there is none of that name. */
const Interface *interface_find(const char *name);
const PluginMethod *interface_method(const Interface *interface, const char *name);
/* "driver, fingerprint or quota"; with `ids`, "orch.driver/1, ...". The caller frees it. */
char *interface_choices(bool ids);

/* For PluginMethod.has_default. */
bool method_is_optional(const void *table);

bool plugin_has_method(const Plugin *plugin, const Interface *interface, size_t method);
/* Calls a method of a running plugin, isolated or not. It blocks, so call it from a worker, whose deadline is the
 * method's meanwhile. `results` starts zeroed, and may be filled in even after a failure: see struct_clear.
 * ERROR_UNSUPPORTED if the plugin does not have the method. */
MUST_USE Error *plugin_call(const Plugin *plugin, const Interface *interface, size_t method, Call *call,
                            const void *arguments, void *results);
