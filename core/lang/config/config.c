/* The life of a configuration: its defaults, the files merged into it, and its end. */
#include "lang/config/config.h"

#include <strings.h>
#include <sys/stat.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "lang/config/settings.h"

AgentConfig *config_new(bool dev)
{
    AgentConfig *config = NEW(AgentConfig);
    settings_fill_defaults(agent_settings, config);
    config->dev = config->server.enabled = config->client.enabled = dev;
    if (dev) {
        config->server.bootstrap_expect = 1;
        config->telemetry.prometheus_metrics = true;
    }
    return config;
}

void config_free(AgentConfig *config)
{
    if (!config)
        return;
    ClientConfig *client = &config->client;
    VEC_EACH (volume, &client->host_volumes) {
        free(volume.name);
        settings_free(host_volume_settings, &volume);
    }
    VEC_EACH (network, &client->host_networks) {
        free(network.name);
        vec_free(&network.reserved_port_list);
        settings_free(host_network_settings, &network);
    }
    VEC_EACH (plugin, &config->plugins) {
        free(plugin.name);
        free(plugin.isolation);
        free(plugin.origin);
        value_free(plugin.config);
    }
    VEC_EACH (vault, &config->vaults)
        settings_free(vault_settings, &vault);
    vec_free(&config->vaults);
    vec_free(&client->host_volumes);
    vec_free(&client->host_networks);
    vec_free(&client->reservable_core_list);
    vec_free(&client->reserved.core_list);
    vec_free(&client->reserved.port_list);
    vec_free(&config->plugins);
    free(config->http.advertise_host);
    free(config->rpc.advertise_host);
    free(config->raft.advertise_host);
    free(config->consul.advertise);
    strings_free(&config->files);
    strings_free(&config->warnings);
    settings_free(agent_settings, config);
    free(config);
}

static bool has_extension(const char *name, const char *extension)
{
    const char *dot = strrchr(name, '.');
    return dot && strcasecmp(dot + 1, extension) == 0;
}

/* Each file is a reading of its own, so that a syntax error in one hides nothing in the next. */
static Error *merge(Hcl *hcl, AgentConfig *config, const HclSource *source)
{
    if (source) {
        strings_add(&config->files, source->name);
        const HclExpr *file =
            has_extension(source->name, "conf") ? parse_libconfig(hcl, source) : hcl_parse_settings(hcl, source);
        if (file)
            config_decode(hcl, config, file);
    }
    hcl_list_problems(hcl, true, &config->warnings);
    return hcl_failure(hcl);
}

Error *config_read_text(AgentConfig *config, const char *name, const char *text, size_t size)
{
    AUTO_HCL Hcl *hcl = hcl_new();
    return merge(hcl, config, hcl_add_source(hcl, name, text, size));
}

static Error *read_file(AgentConfig *config, const char *path)
{
    AUTO_HCL Hcl *hcl = hcl_new();
    return merge(hcl, config, hcl_add_file(hcl, path));
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* Names that start with a dot or # are what editors leave behind. */
static bool is_config_name(const char *name)
{
    return *name != '.' && *name != '#' &&
           (has_extension(name, "conf") || has_extension(name, "hcl") || has_extension(name, "json"));
}

Error *config_read_path(AgentConfig *config, const char *path)
{
    if (!is_folder(path))
        return read_file(config, path);
    AUTO_STRINGS Strings names = {0};
    TRY(folder_list(path, &names));
    AUTO_BUF Buf errors = {0};
    size_t files_before = config->files.count;
    VEC_EACH (name, &names) {
        AUTO_FREE char *file = xasprintf("%s%s%s", path, text_ends_with(path, "/") ? "" : "/", name);
        AUTO_ERROR Error *error = is_config_name(name) && !is_folder(file) ? read_file(config, file) : NULL;
        if (error)
            buf_printf(&errors, "%s%s", errors.size ? "\n" : "", error->message);
    }
    if (errors.size)
        return error_new(ERROR_INVALID, "%s", errors.data);
    if (config->files.count == files_before)
        vec_push(&config->warnings, xasprintf("%s has no .conf, .hcl or .json file", path));
    return NULL;
}
