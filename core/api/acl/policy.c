/* Turns a policy's text into rules in which every capability is spelled out. */
#include "api/acl/policy.h"

#include "lang/hcl/syntax.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_*"

#define NAMESPACE_READ                                                                                                 \
    "list-jobs parse-job read-job read-services csi-list-volume csi-read-volume host-volume-read read-job-scaling "    \
    "list-scaling-policies read-scaling-policy"
#define NAMESPACE_WRITE                                                                                                \
    NAMESPACE_READ " submit-job dispatch-job scale-job read-logs read-fs alloc-exec alloc-lifecycle csi-mount-volume " \
                   "csi-write-volume submit-recommendation host-volume-create"

/* What a block may list. Some concern things that orch lacks, and are known so that any policy of Nomad's loads. */
static const char *const listable[REALM_COUNT] = {
    [REALM_NAMESPACE] = NAMESPACE_WRITE
    " deny alloc-node-exec register-job revert-job deregister-job purge-job evaluate-job plan-job stable-job "
    "tag-job-version force-periodic-job fail-deployment pause-deployment promote-deployment unblock-deployment "
    "cancel-deployment set-alloc-health-deployment gc-allocation pause-allocation delete-service-registration "
    "csi-register-plugin host-volume-register host-volume-write host-volume-delete sentinel-override",
    [REALM_VARIABLES] = "deny list read write destroy",
    [REALM_HOST_VOLUME] = "deny mount-readonly mount-readwrite",
    [REALM_NODE_POOL] = "deny read write delete",
    [REALM_OPERATOR] = "deny snapshot-save license-read keyring-read keyring-rotate keyring-delete join-client",
    [REALM_SENTINEL] = "deny sentinel-read sentinel-submit sentinel-delete",
};

/* What `policy = WORD` stands for. Every realm that has such a word also has "deny". */
static const struct {
    Realm realm;
    const char *word, *capabilities;
} dispositions[] = {
    {REALM_NAMESPACE, "read", NAMESPACE_READ},
    {REALM_NAMESPACE, "write", NAMESPACE_WRITE},
    {REALM_NAMESPACE, "scale", "list-scaling-policies read-scaling-policy read-job-scaling scale-job"},
    {REALM_HOST_VOLUME, "read", "mount-readonly"},
    {REALM_HOST_VOLUME, "write", "mount-readonly mount-readwrite"},
    {REALM_NODE_POOL, "read", "read"},
    {REALM_NODE_POOL, "write", "read write delete"},
    {REALM_NODE, "read", "read"},
    {REALM_NODE, "write", "read write"},
    {REALM_AGENT, "read", "read"},
    {REALM_AGENT, "write", "read write"},
    {REALM_OPERATOR, "read", "read"},
    {REALM_OPERATOR, "write", "read write"},
    {REALM_QUOTA, "read", "read"},
    {REALM_QUOTA, "write", "read write"},
    {REALM_PLUGIN, "list", "list"},
    {REALM_PLUGIN, "read", "list read"},
    {REALM_PLUGIN, "write", "list read write"},
    {REALM_SENTINEL, "read", "sentinel-read"},
    {REALM_SENTINEL, "write", "sentinel-read sentinel-submit sentinel-delete"},
};

typedef struct {
    Hcl *hcl;
    AclRules *rules;
} Reader;

static void read_blocks(Reader *reader, const HclExpr *value, Realm realm, const char *name, const char *path);

static void grant(AclRule *rule, const char *capabilities)
{
    AUTO_STRINGS Strings names = strings_split(capabilities, ' ');
    VEC_EACH (name, &names)
        if (!strings_contain(&rule->capabilities, name))
            strings_add(&rule->capabilities, name);
}

static const char *read_word(Hcl *hcl, const HclExpr *value)
{
    if (value->kind == EXPR_LITERAL && value->value->kind == HCL_STRING)
        return value->value->text;
    return hcl_error(hcl, value->span, "a string is needed here");
}

static void read_disposition(Hcl *hcl, const HclExpr *value, AclRule *rule)
{
    const char *word = read_word(hcl, value), *meaning = text_equal(word, "deny") ? "deny" : NULL;
    AUTO_BUF Buf known = {0};
    for (size_t at = 0; at < COUNT_OF(dispositions); at++) {
        if (dispositions[at].realm != rule->realm)
            continue;
        buf_printf(&known, "%s, ", dispositions[at].word);
        if (text_equal(word, dispositions[at].word))
            meaning = dispositions[at].capabilities;
    }
    if (meaning)
        grant(rule, meaning);
    else if (!text_is_empty(word))
        hcl_error(hcl, value->span, "invalid %s policy \"%s\"; it is one of %sdeny", realm_names[rule->realm], word,
                  buf_text(&known));
}

static void grant_with_implied(AclRule *rule, const char *word)
{
    static const struct {
        Realm realm;
        const char *word, *implied;
    } implications[] = {
        {REALM_VARIABLES, "read", "list"},
        {REALM_NAMESPACE, "host-volume-create", "host-volume-read"},
        {REALM_NAMESPACE, "host-volume-register", "host-volume-create host-volume-read"},
        {REALM_NAMESPACE, "host-volume-write",
         "host-volume-register host-volume-create host-volume-delete host-volume-read"},
    };
    grant(rule, word);
    for (size_t at = 0; at < COUNT_OF(implications); at++)
        if (implications[at].realm == rule->realm && text_equal(implications[at].word, word))
            grant(rule, implications[at].implied);
}

static void read_capabilities(Hcl *hcl, const HclExpr *value, AclRule *rule)
{
    if (value->kind != EXPR_TUPLE) {
        hcl_error(hcl, value->span, "capabilities is a list of strings");
        return;
    }
    AUTO_STRINGS Strings known = strings_split(listable[rule->realm], ' ');
    VEC_EACH (item, &value->list) {
        const char *word = read_word(hcl, item);
        if (!word)
            continue;
        if (strings_contain(&known, word)) {
            grant_with_implied(rule, word);
            continue;
        }
        Suggestion suggestion = {.typed = word};
        VEC_EACH (each, &known)
            suggestion_offer(&suggestion, each);
        hcl_error(hcl, item->span, "invalid %s capability \"%s\"%s", realm_names[rule->realm], word,
                  hcl_hint(hcl, suggestion.best));
    }
}

static void read_variables(Reader *reader, const HclExpr *value, const char *namespace_name)
{
    if (value->kind == EXPR_TUPLE) {
        VEC_EACH (each, &value->list)
            read_variables(reader, each, namespace_name);
        return;
    }
    if (value->kind != EXPR_OBJECT || !value->body.count) {
        hcl_error(reader->hcl, value->span, "variables is a block of path blocks");
        return;
    }
    VEC_EACH (item, &value->body) {
        if (hcl_item_is(&item, "path"))
            read_blocks(reader, item.value, REALM_VARIABLES, namespace_name, NULL);
        else
            hcl_error(reader->hcl, item.span, "variables has only path blocks, and no \"%s\"", item.name);
    }
}

static void read_rule(Reader *reader, const HclExpr *body, Realm realm, const char *name, const char *path)
{
    Hcl *hcl = reader->hcl;
    size_t errors_before = hcl->error_count;
    AclRule *rule = records_add_new(reader->rules, &acl_rule_type);
    rule->realm = (uint8_t)realm;
    rule->name = xstrdup(name);
    rule->path = xstrdup(path);
    if (name && (!*name || name[strspn(name, NAME_CHARACTERS)]) && realm != REALM_HOST_VOLUME)
        hcl_error(hcl, body->span, "invalid name \"%s\": it may have letters, digits, -, _ and *", name);
    if (path && (!*path || *path == '/'))
        hcl_error(hcl, body->span, "invalid path \"%s\": a variable's is not empty, and has no leading slash", path);
    VEC_EACH (item, &body->body) {
        if (hcl_item_is(&item, "policy") && realm != REALM_VARIABLES)
            read_disposition(hcl, item.value, rule);
        else if (hcl_item_is(&item, "capabilities") && listable[realm])
            read_capabilities(hcl, item.value, rule);
        else if (hcl_item_is(&item, "variables") && realm == REALM_NAMESPACE)
            read_variables(reader, item.value, name);
        else
            hcl_error(hcl, item.span, "a %s rule has no key \"%s\"", realm_names[realm], item.name);
    }
    if (realm > REALM_NODE_POOL && !rule->capabilities.count && hcl->error_count == errors_before)
        hcl_error(hcl, body->span, "the %s rule needs a policy", realm_names[realm]);
}

/* Whether an object is a rule's own keys, and not labels. A namespace may be called "policy" or "variables". */
static bool is_unlabelled(const HclExpr *object)
{
    VEC_EACH (item, &object->body) {
        const HclExpr *value = item.value;
        while (value->kind == EXPR_TUPLE && value->list.count)
            value = value->list.items[0];
        if (value->kind != EXPR_OBJECT || (hcl_item_is(&item, "variables") && hcl_find_item(value, "path")))
            return true;
    }
    return !object->body.count;
}

/* A block, or in JSON a list of them. The label that the realm calls for is NULL until it has been read. */
static void read_blocks(Reader *reader, const HclExpr *value, Realm realm, const char *name, const char *path)
{
    bool lacks_label = realm == REALM_VARIABLES ? !path : realm <= REALM_NODE_POOL && !name;
    if (value->kind == EXPR_TUPLE) {
        VEC_EACH (each, &value->list)
            read_blocks(reader, each, realm, name, path);
    } else if (value->kind != EXPR_OBJECT) {
        hcl_error(reader->hcl, value->span, "a %s rule is a block", realm_names[realm]);
    } else if (!lacks_label) {
        read_rule(reader, value, realm, name, path);
    } else if (!is_unlabelled(value)) {
        VEC_EACH (item, &value->body)
            read_blocks(reader, item.value, realm, name ? name : item.name, name ? item.name : NULL);
    } else if (realm == REALM_NAMESPACE) {
        read_rule(reader, value, realm, "default", NULL);
    } else {
        hcl_error(reader->hcl, value->span, "a %s rule needs a label that says what it is for", realm_names[realm]);
    }
}

static void read_top_item(Reader *reader, const HclItem *item)
{
    Suggestion suggestion = {.typed = item->name};
    for (Realm realm = 0; realm < REALM_COUNT; realm++) {
        if (realm == REALM_VARIABLES)
            continue;
        if (hcl_item_is(item, realm_names[realm])) {
            read_blocks(reader, item->value, realm, NULL, NULL);
            return;
        }
        suggestion_offer(&suggestion, realm_names[realm]);
    }
    hcl_error(reader->hcl, item->span, "a policy has no \"%s\" rules%s", item->name,
              hcl_hint(reader->hcl, suggestion.best));
}

Error *policy_parse(const char *text, size_t size, AclRules *rules)
{
    if (size > POLICY_MAX_BYTES)
        return error_new(ERROR_INVALID, "the policy has %zu bytes, and the limit is %d", size, POLICY_MAX_BYTES);
    AUTO_HCL Hcl *hcl = hcl_new();
    const HclExpr *file = hcl_parse_settings(hcl, hcl_add_source(hcl, "Rules", text, size));
    if (file && file->kind == EXPR_OBJECT)
        VEC_EACH (item, &file->body)
            read_top_item(&(Reader){hcl, rules}, &item);
    TRY(hcl_failure(hcl));
    /* An empty one is a placeholder, and grants nothing. Any other text was meant to say something. */
    return rules->count || !size ? NULL : error_new(ERROR_INVALID, "the policy has no rules");
}
