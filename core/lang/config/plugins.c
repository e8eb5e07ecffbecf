/* The choice and settings of plugins, in orch's form and in Nomad's. */
#include <ctype.h>

#include "base/data/text.h"
#include "lang/config/settings.h"
#include "lang/hcl/body.h"
#include "lang/hcl/convert.h"

const PluginConfig *config_plugin(const AgentConfig *config, const char *name)
{
    size_t at;
    return sorted_keys_find(config->plugins.items, config->plugins.count, sizeof(PluginConfig), name, &at)
               ? &config->plugins.items[at]
               : NULL;
}

PluginConfig *config_add_plugin(AgentConfig *config, const char *name, const char *origin)
{
    size_t at;
    if (!sorted_keys_find(config->plugins.items, config->plugins.count, sizeof(PluginConfig), name, &at))
        vec_insert(&config->plugins, at,
                   (PluginConfig){.name = xstrdup(name), .isolation = xstrdup(""), .config = value_new(VALUE_MAP)});
    text_set(&config->plugins.items[at].origin, origin);
    return &config->plugins.items[at];
}

/* A key that is repeated, as a block may be, collects its values in a list. */
static Value *export_tree(Hcl *hcl, const HclExpr *tree, const HclItem *left_out, int depth)
{
    if (depth >= VALUE_MAX_DEPTH)
        hcl_stop(hcl, tree->span, "this is nested deeper than the limit of %d levels", VALUE_MAX_DEPTH - 1);
    if (tree->kind == EXPR_LITERAL || hcl->stopped)
        return hcl_export(hcl, hcl->stopped ? &hcl_null : tree->value);
    Value *value = value_new(tree->kind == EXPR_TUPLE ? VALUE_LIST : VALUE_MAP);
    if (tree->kind == EXPR_TUPLE) {
        VEC_EACH (item, &tree->list)
            value_append(value, export_tree(hcl, item, NULL, depth + 1));
        return value;
    }
    VEC_EACH_POINTER (item, &tree->body) {
        if (item == left_out || !hcl_spend(hcl, value->map.count / 64))
            continue;
        Value *inner = export_tree(hcl, item->value, NULL, depth + 2), *earlier = value_get(value, item->name);
        if (value_kind(earlier) == VALUE_MAP && inner->kind == VALUE_MAP) {
            Value *list = value_new(VALUE_LIST);
            value_append(list, value_copy(earlier));
            value_set(value, item->name, earlier = list);
        }
        if (value_kind(earlier) == VALUE_LIST && inner->kind == VALUE_MAP)
            value_append(earlier, inner);
        else
            value_set(value, item->name, inner);
    }
    return value;
}

static void decode_enabled(Hcl *hcl, PluginConfig *plugin, const HclItem *item)
{
    const HclValue *on =
        hcl_require(hcl, hcl_eval_constant(hcl, item->value), &hcl_bool_type, item->value->span, "\"enabled\"");
    if (on)
        plugin->enabled = on->boolean ? SWITCH_ON : SWITCH_OFF;
}

static void decode_required(Hcl *hcl, PluginConfig *plugin, const HclItem *item)
{
    const HclValue *on =
        hcl_require(hcl, hcl_eval_constant(hcl, item->value), &hcl_bool_type, item->value->span, "\"required\"");
    if (on)
        plugin->required = on->boolean;
}

static void decode_settings(Hcl *hcl, PluginConfig *plugin, const HclItem *item)
{
    AUTO_VEC HclItems blocks = hcl_blocks(hcl, (HclScoped){item, NULL}, false);
    VEC_EACH (block, &blocks) {
        const HclItem *enabled = hcl_find_item(block.item->value, "enabled");
        if (enabled)
            decode_enabled(hcl, plugin, enabled);
        value_free(plugin->config);
        plugin->config = export_tree(hcl, block.item->value, enabled, 0);
    }
}

static void decode_isolation(Hcl *hcl, PluginConfig *plugin, const HclItem *item)
{
    const HclValue *text =
        hcl_require(hcl, hcl_eval_constant(hcl, item->value), &hcl_string_type, item->value->span, "\"isolation\"");
    if (text && !text_equal(text->text, "process") && !text_equal(text->text, "none"))
        hcl_error(hcl, item->value->span, "\"isolation\" must be \"process\" or \"none\", not \"%s\"", text->text);
    else if (text)
        text_set(&plugin->isolation, text->text);
}

/* The name becomes that of a file. */
static bool is_plugin_name(const char *name)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((uint8_t)*at) && (at == name || !strchr("_-.", *at)))
            return false;
    return *name;
}

static void decode_plugin(Hcl *hcl, AgentConfig *config, const HclItem *block)
{
    static const char *const names[] = {"enabled", "required", "isolation", "config", "args", NULL};
    if (!is_plugin_name(hcl_label(block))) {
        hcl_error(hcl, block->span, "a plugin's name has only letters, digits, _, - and dots");
        return;
    }
    PluginConfig *plugin = config_add_plugin(config, hcl_label(block), hcl_place(hcl, block->span));
    VEC_EACH (item, &block->value->body) {
        if (!hcl_require_known(hcl, &item, names, "a plugin; its own settings go in a config block"))
            continue;
        if (hcl_item_is(&item, "enabled"))
            decode_enabled(hcl, plugin, &item);
        else if (hcl_item_is(&item, "required"))
            decode_required(hcl, plugin, &item);
        else if (hcl_item_is(&item, "isolation"))
            decode_isolation(hcl, plugin, &item);
        else if (hcl_item_is(&item, "config"))
            decode_settings(hcl, plugin, &item);
        else
            hcl_warning(hcl, item.span, "\"args\" has no effect: a plugin is a library, not a program");
    }
}

void config_decode_plugins(Hcl *hcl, AgentConfig *config, const HclItem *item)
{
    AUTO_VEC HclItems blocks = hcl_blocks(hcl, (HclScoped){item, NULL}, true);
    VEC_EACH (block, &blocks)
        if (hcl_spend(hcl, 10000))
            decode_plugin(hcl, config, block.item);
}
