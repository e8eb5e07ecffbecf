/* Walks a parsed file and stores each value as its row of the table says. */
#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "base/data/text.h"
#include "base/data/units.h"
#include "lang/config/settings.h"
#include "lang/hcl/body.h"
#include "lang/hcl/convert.h"
#include "lang/hcl/number.h"
#include "model/job/subnet.h"

typedef struct {
    Hcl *hcl;
    AgentConfig *config;
    const Setting *table;
    void *target;
} Decoder;

/* One key with its value. */
typedef struct {
    Hcl *hcl;
    const Setting *setting;
    const HclValue *value;
    HclSpan span;
    const char *what;
} Entry;

static void decode_body(const Decoder *decoder, const char *prefix, const HclExpr *body);

static const HclValue *entry_as(const Entry *entry, const HclType *type)
{
    return hcl_require(entry->hcl, entry->value, type, entry->span, entry->what);
}

static void store_number(const Entry *entry, void *member)
{
    const Setting *setting = entry->setting;
    int64_t number = 0;
    if (setting->kind == SETTING_FLOAT) {
        const HclValue *value = entry_as(entry, &hcl_number_type);
        double real = value ? hcl_number_to_double(value) : 0;
        if (real >= (double)setting->lowest && real <= (double)setting->highest)
            *(double *)member = real;
        else if (value)
            hcl_error(entry->hcl, entry->span, "%s must be from %" PRId64 " to %" PRId64, entry->what, setting->lowest,
                      setting->highest);
        return;
    }
    if (setting->kind == SETTING_DURATION) {
        /* As text, so that a bare 30 is not taken for nanoseconds. */
        if (!hcl_require_duration(entry->hcl, entry_as(entry, &hcl_string_type), entry->span, entry->what, &number))
            return;
    } else if (!(setting->kind == SETTING_SIZE
                     ? hcl_require_size(entry->hcl, entry->value, entry->span, entry->what, &number)
                     : hcl_require_int(entry->hcl, entry->value, entry->span, entry->what, &number))) {
        return;
    }
    if (number >= setting->lowest && number <= setting->highest)
        *(int64_t *)member = number;
    else if (setting->kind == SETTING_DURATION)
        hcl_error(entry->hcl, entry->span, "%s must be at least %s", entry->what,
                  duration_format(setting->lowest).text);
    else
        hcl_error(entry->hcl, entry->span, "%s must be from %" PRId64 " to %" PRId64 ", not %" PRId64, entry->what,
                  setting->lowest, setting->highest, number);
}

/* The choice as the table spells it. */
static Error *choose(const char *choices, const char *text, char **member)
{
    AUTO_STRINGS Strings list = strings_split(choices, ',');
    VEC_EACH (choice, &list) {
        if (strcasecmp(choice, text) == 0) {
            text_set(member, choice);
            return NULL;
        }
    }
    return error_new(ERROR_INVALID, "\"%s\" is not one of %s", text, choices);
}

static Error *store_text(const Setting *setting, const char *text, char **member)
{
    AUTO_VEC Ints numbers = {0};
    Subnet subnet;
    if (!*text)
        text = setting->text;
    else if (setting->choices)
        return choose(setting->choices, text, member);
    else if (setting->kind == SETTING_RANGES)
        TRY(ranges_parse(text, &numbers));
    else if (setting->kind == SETTING_SUBNET)
        TRY(subnet_parse(text, &subnet));
    text_set(member, text);
    return NULL;
}

static void store_list(const Entry *entry, Strings *list)
{
    const HclValue *texts = entry_as(entry, &hcl_string_list_type);
    for (size_t i = 0; texts && i < texts->count; i++)
        if (hcl_require(entry->hcl, texts->items[i], &hcl_string_type, entry->span, "an item") &&
            hcl_spend(entry->hcl, list->count) && !strings_contain(list, texts->items[i]->text))
            strings_add(list, texts->items[i]->text);
}

static void store_map(Hcl *hcl, StringMap *map, const char *prefix, const HclItem *item)
{
    AUTO_VEC HclItems blocks = hcl_blocks(hcl, (HclScoped){item, NULL}, false);
    VEC_EACH (block, &blocks) {
        VEC_EACH (member, &block.item->value->body) {
            const char *key = hcl_printf(hcl, "%s%s", prefix, member.name);
            if (!hcl_spend(hcl, map->count / 64))
                return;
            if (member.value->kind == EXPR_OBJECT) {
                store_map(hcl, map, hcl_printf(hcl, "%s.", key), &member);
                continue;
            }
            const HclValue *text =
                hcl_require(hcl, hcl_eval_constant(hcl, member.value), &hcl_string_type, member.value->span, key);
            if (text)
                string_map_set(map, key, text->text);
        }
    }
}

/* `list` is a VEC of structs that start with their name. A later block of the same name replaces the earlier. */
#define DECODE_NAMED(decoder, item, list, its_table)                                                                   \
    do {                                                                                                               \
        AUTO_VEC HclItems blocks = hcl_blocks((decoder)->hcl, (HclScoped){item, NULL}, true);                          \
        VEC_EACH (block, &blocks) {                                                                                    \
            size_t at;                                                                                                 \
            if (!sorted_keys_find((list)->items, (list)->count, vec_item_size(list), hcl_label(block.item), &at))      \
                vec_insert(list, at, {.name = xstrdup(hcl_label(block.item))});                                        \
            settings_fill_defaults(its_table, &(list)->items[at]);                                                     \
            decode_body(&(Decoder){(decoder)->hcl, (decoder)->config, its_table, &(list)->items[at]}, "",              \
                        block.item->value);                                                                            \
        }                                                                                                              \
    } while (0)

/* A `vault` block has its name among its keys. */
static void decode_vaults(const Decoder *decoder, const HclItem *item)
{
    Hcl *hcl = decoder->hcl;
    AUTO_VEC HclItems blocks = hcl_blocks(hcl, (HclScoped){item, NULL}, false);
    VEC_EACH (block, &blocks) {
        const HclItem *named = hcl_find_item(block.item->value, "name");
        const HclValue *name = named ? hcl_require(hcl, hcl_eval_constant(hcl, named->value), &hcl_string_type,
                                                   named->value->span, "\"name\"")
                                     : NULL;
        if (hcl_spend(hcl, 10000))
            decode_body(&(Decoder){hcl, decoder->config, vault_settings,
                                   config_add_vault(decoder->config, name ? name->text : "")},
                        "", block.item->value);
    }
}

static void warn_once(const Decoder *decoder, const char *key, const HclItem *item, const char *why)
{
    const char *message = hcl_printf(decoder->hcl, "\"%s\" has no effect: %s", key, why);
    VEC_EACH (warning, &decoder->config->warnings)
        if (text_ends_with(warning, message))
            return;
    if (decoder->config->warnings.count < HCL_MAX_PROBLEMS)
        vec_push(&decoder->config->warnings, xasprintf("%s: %s", hcl_place(decoder->hcl, item->span), message));
}

static void refuse_unless_off(const Entry *entry)
{
    const HclValue *text = entry_as(entry, &hcl_string_type);
    static const char *const harmless[] = {"false", "0", "", "none", "warn"};
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (!text || text_equal(text->text, harmless[i]))
            return;
    hcl_error(entry->hcl, entry->span, "%s is refused: %s", entry->what, entry->setting->text);
}

static void decode_value(const Entry *entry, void *member)
{
    const HclValue *value;
    AUTO_ERROR Error *error = NULL;
    switch (entry->setting->kind) {
    case SETTING_BOOL:
        if (entry->value->kind == HCL_NUMBER && !entry->value->real && (uint64_t)entry->value->integer <= 1)
            *(bool *)member = entry->value->integer;
        else if ((value = entry_as(entry, &hcl_bool_type)))
            *(bool *)member = value->boolean;
        break;
    case SETTING_TEXT:
    case SETTING_RANGES:
    case SETTING_SUBNET:
        if ((value = entry_as(entry, &hcl_string_type)) && (error = store_text(entry->setting, value->text, member)))
            hcl_error(entry->hcl, entry->span, "%s: %s", entry->what, error->message);
        break;
    case SETTING_LIST:
        store_list(entry, member);
        break;
    case SETTING_REFUSED:
        refuse_unless_off(entry);
        break;
    default:
        store_number(entry, member);
    }
}

static void decode_setting(const Decoder *decoder, const Setting *setting, const char *key, const HclItem *item)
{
    Hcl *hcl = decoder->hcl;
    void *member = (char *)decoder->target + setting->offset;
    if (setting->kind == SETTING_UNUSED) {
        warn_once(decoder, key, item, setting->text);
    } else if (setting->kind == SETTING_MAP) {
        store_map(hcl, member, "", item);
    } else if (setting->kind == SETTING_PLUGINS) {
        config_decode_plugins(hcl, decoder->config, item);
    } else if (setting->kind == SETTING_VAULTS) {
        decode_vaults(decoder, item);
    } else if (setting->kind == SETTING_HOST_VOLUMES) {
        DECODE_NAMED(decoder, item, &decoder->config->client.host_volumes, host_volume_settings);
    } else if (setting->kind == SETTING_HOST_NETWORKS) {
        DECODE_NAMED(decoder, item, &decoder->config->client.host_networks, host_network_settings);
    } else {
        Entry entry = {hcl, setting, hcl_eval_constant(hcl, item->value), item->value->span,
                       hcl_printf(hcl, "\"%s\"", key)};
        if (entry.value && entry.value->kind != HCL_NULL)
            decode_value(&entry, member);
    }
}

static void report_unknown(const Decoder *decoder, const char *prefix, const HclItem *item)
{
    Hcl *hcl = decoder->hcl;
    Suggestion suggestion = {.typed = item->name};
    const char *elsewhere = NULL;
    for (const Setting *setting = decoder->table; setting->key; setting++) {
        const char *rest = text_after(setting->key, prefix), *dot = strrchr(setting->key, '.');
        if (rest)
            suggestion_offer(&suggestion, hcl_copy(hcl, rest, strcspn(rest, ".")));
        if (!elsewhere && text_equal(dot ? dot + 1 : setting->key, item->name))
            elsewhere = dot ? hcl_printf(hcl, "; it belongs in the block %.*s", (int)(dot - setting->key), setting->key)
                            : "; it belongs at the top level";
    }
    hcl_error(hcl, item->span, "unknown key \"%s%s\"%s", prefix, item->name,
              elsewhere && !(suggestion.best && suggestion.distance < 2) ? elsewhere : hcl_hint(hcl, suggestion.best));
}

static void decode_item(const Decoder *decoder, const char *prefix, const HclItem *item)
{
    char *key = hcl_printf(decoder->hcl, "%s%s", prefix, item->name);
    size_t size = strlen(key);
    for (char *letter = key; *letter; letter++)
        *letter = (char)tolower((uint8_t)*letter);
    bool is_block = false;
    for (const Setting *setting = decoder->table; setting->key; setting++) {
        if (setting->kind == SETTING_PRESENCE) {
            *(bool *)((char *)decoder->target + setting->offset) |= text_equal(key, setting->key);
        } else if (text_matches_glob(key, setting->key)) {
            decode_setting(decoder, setting, key, item);
            return;
        }
        is_block |= strncmp(setting->key, key, size) == 0 && setting->key[size] == '.';
    }
    if (!is_block) {
        report_unknown(decoder, prefix, item);
        return;
    }
    AUTO_VEC HclItems blocks = hcl_blocks(decoder->hcl, (HclScoped){item, NULL}, false);
    VEC_EACH (block, &blocks)
        decode_body(decoder, hcl_printf(decoder->hcl, "%s.", key), block.item->value);
}

static void decode_body(const Decoder *decoder, const char *prefix, const HclExpr *body)
{
    for (size_t i = 0; i < body->body.count && hcl_spend(decoder->hcl, 100); i++)
        if (!text_equal(body->body.items[i].name, "//"))
            decode_item(decoder, prefix, &body->body.items[i]);
}

void config_decode(Hcl *hcl, AgentConfig *config, const HclExpr *file)
{
    decode_body(&(Decoder){hcl, config, agent_settings, config}, "", file);
}

static bool holds_text(const Setting *setting)
{
    return setting->kind == SETTING_TEXT || setting->kind == SETTING_RANGES || setting->kind == SETTING_SUBNET;
}

void settings_fill_defaults(const Setting *table, void *target)
{
    for (const Setting *setting = table; setting->key; setting++) {
        void *member = (char *)target + setting->offset;
        if (setting->kind == SETTING_BOOL)
            *(bool *)member = setting->initial;
        else if (setting->kind == SETTING_FLOAT)
            *(double *)member = (double)setting->initial;
        else if (setting->kind == SETTING_INT || setting->kind == SETTING_DURATION || setting->kind == SETTING_SIZE)
            *(int64_t *)member = setting->initial;
        else if (holds_text(setting))
            text_set(member, setting->text);
    }
}

void settings_free(const Setting *table, void *target)
{
    for (const Setting *setting = table; setting->key; setting++) {
        void *member = (char *)target + setting->offset;
        if (holds_text(setting))
            text_set(member, NULL);
        else if (setting->kind == SETTING_LIST)
            strings_free(member);
        else if (setting->kind == SETTING_MAP)
            string_map_free(member);
    }
}
