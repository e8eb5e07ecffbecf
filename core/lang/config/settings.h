/* The one table of an agent's keys, which every file format is decoded through. */
#pragma once

#include "lang/config/config.h"
#include "lang/hcl/syntax.h"

typedef enum {
    SETTING_BOOL,
    SETTING_PRESENCE, /* a bool: whether there is this block, whose keys have rows of their own */
    SETTING_INT,
    SETTING_FLOAT,
    SETTING_DURATION,
    SETTING_SIZE, /* int64_t bytes: "1MB", "2GiB" or a number */
    SETTING_TEXT,
    SETTING_RANGES, /* text such as "22,8000-8100", checked here and expanded by config_finish */
    SETTING_SUBNET,
    SETTING_LIST, /* Strings, which each file adds to */
    SETTING_MAP,  /* StringMap, merged key by key; the keys of inner blocks are joined with dots */
    SETTING_HOST_VOLUMES,
    SETTING_HOST_NETWORKS,
    SETTING_PLUGINS,
    SETTING_VAULTS,
    SETTING_UNUSED,  /* a key or block of Nomad's with no meaning here: one warning */
    SETTING_REFUSED, /* asks for protection that orch lacks: an error unless it is off */
} SettingKind;

typedef struct {
    const char *key; /* with its blocks before it: "server.heartbeat_grace". A final * stands for any ending. */
    SettingKind kind;
    size_t offset;
    int64_t initial, lowest, highest;
    const char *text;    /* the default of a text; why a key is unused or refused */
    const char *choices; /* of a text, if it has any: "a, b", matched in any letter case */
} Setting;

/* Each ends with zeros. Offsets are in AgentConfig, HostVolumeConfig, HostNetworkConfig and VaultConfig. */
extern const Setting agent_settings[], host_volume_settings[], host_network_settings[], vault_settings[];

void settings_fill_defaults(const Setting *table, void *target);
void settings_free(const Setting *table, void *target);

/* Merges a parsed file into the configuration. */
void config_decode(Hcl *hcl, AgentConfig *config, const HclExpr *file);
/* A `plugin` or `plugins` item. */
void config_decode_plugins(Hcl *hcl, AgentConfig *config, const HclItem *item);
/* Makes the entry if there is none. */
PluginConfig *config_add_plugin(AgentConfig *config, const char *name, const char *origin);

/* The entry that a `vault` block of this name is merged into. */
VaultConfig *config_add_vault(AgentConfig *config, const char *name);
/* Turns the enabled `vault` blocks into the settings of the plugin that speaks to them. */
void config_finish_vaults(AgentConfig *config);

/* Appends the numbers of a text such as "1,3-5", sorted and without repeats. */
MUST_USE Error *ranges_parse(const char *text, Ints *numbers);

/* A libconfig file as objects, tuples and literals. */
const HclExpr *parse_libconfig(Hcl *hcl, const HclSource *source);
