/* Nomad's `vault` blocks, which become the settings of the plugin of that name. */
#include "lang/config/settings.h"
#include "model/job/identities.h"

const VaultConfig *config_vault(const AgentConfig *config, const char *name)
{
    for (size_t at = 0; at < config->vaults.count; at++)
        if (config->vaults.items[at].enabled && text_equal(config->vaults.items[at].name, name))
            return &config->vaults.items[at];
    return NULL;
}

VaultConfig *config_add_vault(AgentConfig *config, const char *name)
{
    for (size_t at = 0; at < config->vaults.count; at++)
        if (text_equal(config->vaults.items[at].name, text_or(name, DEFAULT_VAULT)))
            return &config->vaults.items[at];
    vec_push(&config->vaults, (VaultConfig){0});
    settings_fill_defaults(vault_settings, &vec_last(&config->vaults));
    return &vec_last(&config->vaults);
}

static Value *settings_of(const VaultConfig *vault)
{
    Value *map = value_new(VALUE_MAP);
    for (const Setting *setting = vault_settings; setting->key; setting++)
        if (setting->kind == SETTING_TEXT)
            value_set(map, setting->key, value_string(*(char *const *)((const char *)vault + setting->offset)));
    value_set(map, "tls_skip_verify", value_bool(vault->skips_verification));
    return map;
}

void config_finish_vaults(AgentConfig *config)
{
    AUTO_VALUE Value *clusters = value_new(VALUE_LIST);
    size_t count = 0;
    VEC_EACH (vault, &config->vaults) {
        if (vault.enabled)
            value_append(clusters, settings_of(&vault));
        count += vault.enabled;
    }
    if (!count)
        return;
    PluginConfig *plugin = config_add_plugin(config, VAULT_PROVIDER, "the vault block");
    plugin->enabled = plugin->enabled == SWITCH_UNSET ? SWITCH_ON : plugin->enabled;
    value_set(plugin->config, "cluster", TAKE(clusters));
}
