/* Opens a plugin's file, checks that it keeps to the ABI, and makes its instance. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <ltdl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "plugin/host/export.h"
#include "plugin/host/interface.h"
#include "plugin/host/loader.h"
#include "plugin/host/proxy.h"
#include "plugin/host/schema.h"
#include "plugin/host/services.h"
#include "plugin/isolate/isolation.h"

#define SYMBOL "orch_plugin"
#define SIZE_THROUGH(type, member) (offsetof(type, member) + sizeof(((type *)0)->member))

/* libltdl has no lock of its own, and a reload opens plugins on one thread while another closes some. */
static pthread_mutex_t libraries = PTHREAD_MUTEX_INITIALIZER;

/* Whoever can write a plugin can run code as the agent. The owner of the agent's own program can already. */
static Error *check_writers(const char *path, const struct stat *file)
{
    struct stat program = {0};
    stat("/proc/self/exe", &program);
    bool trusted_owner = file->st_uid == 0 || file->st_uid == geteuid() || file->st_uid == program.st_uid;
    bool trusted_group = file->st_gid == 0 || file->st_gid == getegid() || file->st_gid == program.st_gid;
    if (!trusted_owner)
        return error_new(ERROR_DENIED,
                         "%s belongs to user %u, who could change it; give it to root or the agent's user", path,
                         file->st_uid);
    if ((file->st_mode & S_IWOTH) || ((file->st_mode & S_IWGRP) && !trusted_group))
        return error_new(ERROR_DENIED, "other users can write %s; run chmod go-w on it", path);
    return NULL;
}

/* The dynamic loader reports another architecture as a missing file, and dies of SIGBUS on a file that is cut short. */
static Error *check_elf(int fd, const char *path, const struct stat *file)
{
    ElfW(Ehdr) header, own;
    if (pread(fd, &header, sizeof header, 0) != (ssize_t)sizeof header || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return error_new(ERROR_INVALID,
                         "%s is not an ELF shared object; copy it again, or build it with orch_add_plugin()", path);
    AUTO_CLOSE int program = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (program < 0 || pread(program, &own, sizeof own, 0) != (ssize_t)sizeof own)
        return NULL;
    if (header.e_machine != own.e_machine || header.e_ident[EI_CLASS] != own.e_ident[EI_CLASS])
        return error_new(ERROR_INVALID,
                         "%s is for another architecture (ELF machine %u, not %u); rebuild it for this one", path,
                         header.e_machine, own.e_machine);
    if ((uint64_t)header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize > (uint64_t)file->st_size)
        return error_new(ERROR_INVALID, "%s is an ELF file that has been cut short; copy it again", path);
    return NULL;
}

static Error *check_file(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0)
        return error_system(errno, "cannot open %s", path);
    TRY(check_writers(path, &file));
    return check_elf(fd, path, &file);
}

/* libltdl binds lazily, and calls every failure "file not found". Opening the file with RTLD_NOW first finds a missing
 * function now, and gives the real reason. */
static Error *open_library(Plugin *plugin)
{
    void *bound = dlopen(plugin->path, RTLD_NOW | RTLD_LOCAL);
    if (!bound)
        return error_new(ERROR_INVALID, "%s; install the library that it needs, or rebuild it on this machine",
                         dlerror());
    if (lt_dlinit() == 0) {
        plugin->library = lt_dlopen(plugin->path);
        if (!plugin->library)
            lt_dlexit();
    }
    dlclose(bound);
    return plugin->library ? NULL
                           : error_new(ERROR_FAILED, "cannot load %s: %s", plugin->path, text_or_empty(lt_dlerror()));
}

static Error *read_descriptor(Plugin *plugin)
{
    const OrchPlugin *found = lt_dlsym(plugin->library, SYMBOL);
    if (!found)
        return error_new(ERROR_INVALID, "%s exports no " SYMBOL ", so it is not a plugin; see orch/plugin.h",
                         plugin->path);
    OrchPlugin *descriptor = &plugin->descriptor;
    sized_copy(descriptor, sizeof *descriptor, found);
    plugin->abi_major = descriptor->abi_major;
    plugin->abi_minor = descriptor->abi_minor;
    if (descriptor->size >= SIZE_THROUGH(OrchPlugin, abi_minor) && descriptor->abi_major != ORCH_ABI_MAJOR)
        return error_new(ERROR_UNSUPPORTED,
                         "it is built for ABI %d.%d, and this orch has %d.%d; rebuild it with this SDK",
                         plugin->abi_major, plugin->abi_minor, ORCH_ABI_MAJOR, ORCH_ABI_MINOR);
    if (descriptor->size < SIZE_THROUGH(OrchPlugin, interface))
        return error_new(ERROR_INVALID, "its descriptor's size, %zu, is too small; begin it with ORCH_PLUGIN_HEAD",
                         descriptor->size);
    if (!text_equal(descriptor->name, plugin->name))
        return error_new(ERROR_INVALID, "%s calls itself \"%s\"; the file and the configuration must use that name",
                         plugin->path, text_or_empty(descriptor->name));
    plugin->version = xstrdup(descriptor->version);
    plugin->summary = xstrdup(descriptor->summary);
    if (!descriptor->interface)
        return error_new(ERROR_INVALID, "its descriptor has no `interface` function; see orch/plugin.h");
    return error_wrap(schema_import(descriptor->settings, &plugin->settings_schema), "its settings schema");
}

/* Whether a struct of the SDK, of whatever size, has the method's function. Accepts NULL. */
static bool has_function(const void *table, const PluginMethod *method)
{
    void (*function)(void) = NULL;
    if (table && *(const size_t *)table >= method->offset + sizeof function)
        memcpy((void *)&function, (const char *)table + method->offset, sizeof function);
    return function != NULL;
}

/* Every interface is optional, and so is every extension of one, but what is offered must be whole. */
static Error *find_methods(const Plugin *plugin, PluginOffer *offer)
{
    const Interface *interface = offer->interface;
    assert(interface->method_count <= CHAR_BIT * sizeof offer->methods);
    for (size_t i = 0; i < interface->method_count; i++) {
        const PluginMethod *method = &interface->methods[i];
        const void *table = method->extension ? plugin->descriptor.interface(method->extension) : offer->table;
        bool has_default = method->has_default && method->has_default(offer->table);
        bool may_lack = method->extension ? !table : has_default;
        if (!may_lack && !has_function(table, method))
            return error_new(ERROR_INVALID,
                             "its table for %s has no `%s` function; give it one, and set its size to sizeof the table",
                             method->extension ?: interface->id, method->name);
        if (table || has_default)
            offer->methods |= 1U << i;
    }
    return NULL;
}

static Error *read_interfaces(Plugin *plugin)
{
    INTERFACE_EACH (interface)
        if (plugin->descriptor.interface(interface->id))
            plugin_copy_table(plugin, interface->id, plugin_add_offer(plugin, interface)->table, interface->table_size);
    if (plugin->offers.count == 0) {
        AUTO_FREE char *ids = interface_choices(true);
        return error_new(ERROR_INVALID, "it offers none of %s; have its `interface` function return a table for one",
                         ids);
    }
    for (size_t i = 0; i < plugin->offers.count; i++) {
        PluginOffer *offer = &plugin->offers.items[i];
        TRY(find_methods(plugin, offer));
        if (offer->interface->open)
            TRY(offer->interface->open(plugin, offer->table));
    }
    return NULL;
}

Error *plugin_open(Plugin *plugin)
{
    TRY(check_file(plugin->path));
    pthread_mutex_lock(&libraries);
    Error *error = open_library(plugin);
    if (!error)
        error = read_descriptor(plugin);
    pthread_mutex_unlock(&libraries);
    return error ? error : read_interfaces(plugin);
}

void plugin_guess_offers(Plugin *plugin)
{
    AUTO_CLOSE int fd = open(plugin->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0)
        return;
    size_t size = (size_t)file.st_size;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return;
    INTERFACE_EACH (interface)
        if (interface->fails_closed && memmem(bytes, size, interface->id, strlen(interface->id)))
            plugin_add_offer(plugin, interface);
    munmap(bytes, size);
}

Error *plugin_create(Plugin *plugin, const PluginOptions *options, const Value *settings)
{
    AUTO_VALUE Value *checked = NULL;
    TRY(schema_apply(plugin->settings_schema, settings, &checked));
    plugin->settings = value_export(checked);
    PluginServices *services = services_new(plugin, options);
    plugin->self = &services->table;
    AUTO_CALL Call call;
    call_init(&call);
    Error *error = NULL;
    if (plugin->isolation)
        error = proxy_create(plugin, options, settings, &services->table);
    else if (plugin->descriptor.create)
        error = call_result(&call,
                            plugin->descriptor.create(&services->table, &call.table, plugin->settings, &plugin->self));
    if (error) {
        services_free(services);
        return error;
    }
    plugin->services = services;
    return NULL;
}

void plugin_close(Plugin *plugin)
{
    if (plugin->stuck)
        return;
    if (plugin_is_running(plugin) && plugin->descriptor.destroy)
        plugin->descriptor.destroy(plugin->self);
    isolation_free(TAKE(plugin->isolation));
    services_free(TAKE(plugin->services));
    free(TAKE(plugin->settings));
    if (plugin->library) {
        pthread_mutex_lock(&libraries);
        lt_dlclose(TAKE(plugin->library));
        lt_dlexit();
        pthread_mutex_unlock(&libraries);
    }
}

void plugin_forget(Plugin *plugin)
{
    plugin_close(plugin);
    plugin_drop_offers(plugin);
    free(plugin->version);
    free(plugin->summary);
    value_free(plugin->settings_schema);
    value_free(plugin->task_schema);
    *plugin = (Plugin){.name = plugin->name,
                       .path = plugin->path,
                       .bundled = plugin->bundled,
                       .enabled = plugin->enabled,
                       .recipe = plugin->recipe};
}
