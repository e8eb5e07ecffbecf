/* Finds the rules that come closest to a name, and judges by them alone. Among those, "deny" wins. */
#include "api/acl/rights.h"

#include "model/cluster/key_places.h"

/* clang-format off */
const Type rights_type = TYPE(Rights,
    FIELD(Rights, policies, LIST, 0, NULL, .type = &acl_policy_type),
    FIELD(Rights, token, RECORD, 0, NULL, .type = &acl_token_type),
    FIELD(Rights, alloc, RECORD, 0, NULL, .type = &alloc_type),
    FIELD(Rights, task, STRING, 0, NULL));
/* clang-format on */

typedef enum {
    UNSAID,
    GRANTED,
    DENIED
} Verdict;

#define EACH_RULE(rule, rights)                                                                                        \
    VEC_EACH (policy, &(rights)->policies)                                                                             \
        VEC_EACH (rule, &policy->rules)

static const char *family_of(const Job *job)
{
    return text_or(job->parent_id, job->id);
}

bool workload_includes(const AclWorkload *workload, const Alloc *alloc, const char *task)
{
    return workload && text_equal(workload->namespace_name, alloc->job->namespace_name) &&
           (text_is_empty(workload->job_id) || text_equal(workload->job_id, family_of(alloc->job))) &&
           (text_is_empty(workload->group) || text_equal(workload->group, alloc_group(alloc)->name)) &&
           (text_is_empty(workload->task) || text_equal(workload->task, task));
}

/* 0 for the very text, more the more of it that stars stand for, and -1 if it does not match. */
static int64_t distance(const char *pattern, const char *text)
{
    if (!strchr(text_or_empty(pattern), '*'))
        return text_equal(pattern, text) ? 0 : -1;
    if (!text_matches_glob(text, pattern))
        return -1;
    int64_t covered = (int64_t)strlen(text);
    for (; *pattern; pattern++)
        covered -= *pattern != '*';
    return covered + 1;
}

static int compare_patterns(const AclRule *a, const AclRule *b)
{
    int order = text_compare(a->name, b->name);
    return order ? order : text_compare(a->path, b->path);
}

static Verdict rule_says(const AclRule *rule, const char *capability)
{
    if (strings_contain(&rule->capabilities, "deny"))
        return DENIED;
    return (capability ? strings_contain(&rule->capabilities, capability) : rule->capabilities.count > 0) ? GRANTED
                                                                                                          : UNSAID;
}

static Verdict closest_say(const Rights *rights, Realm realm, const char *name, const char *path,
                           const char *capability)
{
    const AclRule *closest = NULL;
    int64_t least = INT64_MAX;
    Verdict verdict = UNSAID;
    EACH_RULE(rule, rights)
    {
        int64_t by_name = rule->realm == realm ? distance(rule->name, name) : -1;
        int64_t by_path = by_name < 0 ? -1 : distance(rule->path, path);
        if (by_path < 0 || by_name + by_path > least)
            continue;
        /* Of patterns that are as close, the first in the alphabet counts, whatever the order of the policies. */
        int order = closest && by_name + by_path == least ? compare_patterns(rule, closest) : -1;
        if (order > 0)
            continue;
        Verdict said = rule_says(rule, capability);
        verdict = order < 0 || said > verdict ? said : verdict;
        closest = rule;
        least = by_name + by_path;
    }
    return verdict;
}

static bool any_grants(const Rights *rights, Realm realm, const char *name, const char *capability)
{
    EACH_RULE(rule, rights)
    if (rule->realm == realm && (!name || distance(rule->name, name) >= 0) && rule_says(rule, capability) == GRANTED)
        return true;
    return false;
}

static bool is_own_path(const Alloc *alloc, const char *task, const char *path)
{
    const Group *group = alloc_group(alloc);
    const char *const parts[] = {family_of(alloc->job), group->name, records_find(&group->tasks, task) ? task : NULL};
    const char *rest = text_after(path, "nomad/jobs");
    /* A name with a slash could pass for another job's group or task. */
    for (size_t at = 0; rest && *rest && at < COUNT_OF(parts); at++)
        rest = *rest == '/' && parts[at] && !strchr(parts[at], '/') ? text_after(rest + 1, parts[at]) : NULL;
    return rest && !*rest;
}

/* What a task has in its own namespace with no policy. */
static bool task_has(const Rights *rights, Realm realm, const char *name, const char *path, const char *capability)
{
    if (!rights->alloc || !rights->task || (name && !text_equal(name, rights->alloc->job->namespace_name)))
        return false;
    if (realm != REALM_VARIABLES)
        return realm == REALM_NAMESPACE && text_equal(capability, "read-services");
    if (!text_equal(capability, "read") && !text_equal(capability, "list"))
        return false;
    if (!path || key_path_within_folder(path))
        return true;
    VEC_EACH (pattern, rights->shared_variables)
        if (text_matches_glob(path, pattern))
            return true;
    return is_own_path(rights->alloc, rights->task, path);
}

bool rights_allow(const Rights *rights, Realm realm, const char *name, const char *path, const char *capability)
{
    if (rights_are_total(rights))
        return true;
    if (realm == REALM_VARIABLES && name && closest_say(rights, REALM_NAMESPACE, name, NULL, NULL) == DENIED)
        return false;
    if (realm > REALM_NODE_POOL)
        return closest_say(rights, realm, NULL, NULL, capability) == GRANTED;
    if (!name || (realm == REALM_VARIABLES && !path))
        return any_grants(rights, realm, name, capability) || task_has(rights, realm, name, NULL, capability);
    Verdict verdict = closest_say(rights, realm, name, path, capability);
    return verdict == GRANTED || (verdict == UNSAID && task_has(rights, realm, name, path, capability));
}

/* Sets `capability` to what follows the realm's name, if the text has one. */
static Realm realm_of(const char *text, const char **capability)
{
    *capability = text;
    for (Realm realm = 0; realm < REALM_COUNT; realm++) {
        const char *rest = text_after(text, realm_names[realm]);
        if (rest && *rest == ':') {
            *capability = rest + 1;
            return realm;
        }
    }
    return REALM_NAMESPACE;
}

bool rights_permit(const Rights *rights, const char *permission, const char *name, const char *path)
{
    if (rights_are_total(rights))
        return true;
    if (text_equal(permission, "known"))
        return rights->token || rights->task || rights->policies.count;
    /* No rule has "management", or a misspelled capability, so nobody else has those. */
    AUTO_STRINGS Strings alternatives = strings_split(permission, '|');
    VEC_EACH (each, &alternatives) {
        const char *capability;
        Realm realm = realm_of(each, &capability);
        if (rights_allow(rights, realm, name, realm == REALM_VARIABLES ? path : NULL, capability))
            return true;
    }
    return false;
}

Error *rights_demand(const Rights *rights, const char *permission, const char *name, const char *path)
{
    if (rights_permit(rights, permission, name, path))
        return NULL;
    const char *who = rights->token || rights->alloc ? "the token" : "a request without a token", *capability;
    if (text_equal(permission, "management") || text_equal(permission, "known"))
        return error_new(ERROR_DENIED, "Permission denied: this takes a %stoken",
                         text_equal(permission, "known") ? "" : "management ");
    AUTO_STRINGS Strings alternatives = strings_split(permission, '|');
    AUTO_FREE char *wanted = strings_join(&alternatives, " or ");
    Realm realm = realm_of(permission, &capability);
    AUTO_BUF Buf where = {0};
    if (realm == REALM_VARIABLES && path)
        buf_printf(&where, " on \"%s\"", path);
    if (name && realm <= REALM_NODE_POOL)
        buf_printf(&where, realm <= REALM_VARIABLES ? " in namespace \"%s\"" : " on \"%s\"", name);
    return error_new(ERROR_DENIED, "Permission denied: %s lacks %s%s", who, wanted, buf_text(&where));
}
