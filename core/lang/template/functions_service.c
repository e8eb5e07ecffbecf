/* The functions that read the registry of services. */
#include "lang/template/functions.h"
#include "model/cluster/registration.h"

/* A query is [TAG.]NAME[@DATACENTER][~NEAR][|STATUS,...]. Every instance is equally near. For Nomad's functions, what
 * follows the @ may be the region. */
typedef struct {
    Datum tag, name, datacenter, statuses;
    bool is_nomads;
} ServiceQuery;

/* Cuts off what follows the sign, and returns it. */
static Datum cut_at(Run *run, Span *text, char sign)
{
    const char *found = memrchr(text->data, sign, text->size);
    size_t kept = found ? (size_t)(found - text->data) : text->size;
    Datum rest = string_new(run, found ? trim_space((Span){found + 1, text->size - kept - 1}) : span_of(""));
    text->size = kept;
    return rest;
}

static ServiceQuery read_query(Run *run, Span text)
{
    ServiceQuery query = {.statuses = cut_at(run, &text, '|')};
    cut_at(run, &text, '~');
    query.datacenter = cut_at(run, &text, '@');
    if (is_true(cut_at(run, &text, '?')))
        fail(run, "orch's registry has no partitions or peers, and a task sees its own namespace: leave out \"?...\"");
    bool has_tag = memchr(text.data, '.', text.size);
    query.name = has_tag ? cut_at(run, &text, '.') : string_new(run, text);
    query.tag = string_new(run, has_tag ? text : span_of(""));
    return query;
}

static Datum read_statuses(Run *run, Span text)
{
    Datum parts = split_text(run, text, span_of(","), -1), statuses = list_new(run);
    EACH_ENTRY (part, run, parts) {
        static const char *const known[] = {"any", "passing", "warning", "critical", "maintenance"};
        Datum status = string_new(run, trim_space(part.value.text));
        bool is_known = false;
        for (size_t at = 0; at < COUNT_OF(known); at++)
            is_known |= text_equal(status.text.data, known[at]);
        if (!is_known)
            fail(run, "\"%s\" is not one of any, passing, warning, critical and maintenance", status.text.data);
        list_add(run, statuses, status);
    }
    return statuses;
}

static int compare_tags(const void *a, const void *b)
{
    const Datum *left = &((const Entry *)a)->value, *right = &((const Entry *)b)->value;
    if (left->kind != DATUM_STRING || right->kind != DATUM_STRING)
        return COMPARE(left->kind, right->kind);
    return span_compare(left->text, right->text);
}

Datum shape_instances(Run *run, Datum instances, bool node_is_id)
{
    static const char *const maps[] = {"ServiceMeta", "NodeMeta", "NodeTaggedAddresses"};
    EACH_ENTRY (entry, run, instances) {
        if (entry.value.kind != DATUM_MAP)
            return fail(run, "an instance is %s", kind_name(entry.value.kind));
        entry.value.collection->shape = SHAPE_STRUCT;
        Datum tags = map_get(entry.value, "Tags");
        if (tags.kind == DATUM_LIST)
            vec_sort(tags.collection, compare_tags);
        map_set(run, entry.value, span_of("NodeName"), map_get(entry.value, "Node"));
        if (node_is_id)
            map_set(run, entry.value, span_of("Node"), map_get(entry.value, "NodeID"));
        for (size_t at = 0; at < COUNT_OF(maps); at++)
            map_set(run, entry.value, span_of(maps[at]), map_copy(run, map_get(entry.value, maps[at]), SHAPE_STRINGS));
    }
    return instances;
}

static Datum find_instances(Run *run, const ServiceQuery *query, Span wanted_statuses)
{
    Datum statuses = read_statuses(run, wanted_statuses), list = list_new(run);
    bool any = list_has(run, statuses, string_from(run, "any"));
    Datum all = is_true(query->name) ? ask_for_instances(run, query->name.text, query->is_nomads) : NIL;
    EACH_ENTRY (entry, run, all)
        if ((any || list_has(run, statuses, map_get(entry.value, "Status"))) &&
            (!is_true(query->tag) || list_has(run, map_get(entry.value, "Tags"), query->tag)) &&
            (!is_true(query->datacenter) || are_equal(run, map_get(entry.value, "Datacenter"), query->datacenter)))
            list_add(run, list, entry.value);
    return list;
}

static Datum run_service(const Invocation *call)
{
    ServiceQuery query = read_query(call->run, text_at(call, 0));
    Span statuses = call->count > 1 ? text_at(call, 1) : query.statuses.text;
    return find_instances(call->run, &query, statuses.size ? statuses : span_of("passing"));
}

/* The same that the API would choose. */
static Datum choose(Run *run, Datum instances, int64_t count, Span key)
{
    AUTO_FREE Registration *stand_ins = xcalloc(count_of(instances) + 1, sizeof *stand_ins);
    AUTO_VEC Registrations candidates = {0};
    EACH_ENTRY (entry, run, instances) {
        stand_ins[entry_at].id = (char *)to_string(run, map_get(entry.value, "ID")).text.data;
        vec_push(&candidates, &stand_ins[entry_at]);
        spend(run, 4 + key.size / 32);
    }
    registrations_choose(&candidates, (size_t)MIN(MAX(count, 0), (int64_t)candidates.count), key.data);
    Datum chosen = list_new(run);
    VEC_EACH (candidate, &candidates)
        list_add(run, chosen, nth(instances, (size_t)(candidate - stand_ins)));
    return chosen;
}

static Datum run_nomad_service(const Invocation *call)
{
    if (call->count == 2 || last_argument(call).kind != DATUM_STRING ||
        (call->count == 3 && call->arguments[0].kind != DATUM_INT))
        return fail(call->run, "give a name; or a count, a key and a name");
    ServiceQuery query = read_query(call->run, last_argument(call).text);
    query.is_nomads = true;
    if (is_true(query.datacenter) && is_own_region(call->run, query.datacenter.text.data))
        query.datacenter = NIL;
    Datum all = find_instances(call->run, &query, is_true(query.statuses) ? query.statuses.text : span_of("any"));
    return call->count == 1 ? all : choose(call->run, all, call->arguments[0].integer, text_at(call, 1));
}

static Datum run_services(const Invocation *call)
{
    Run *run = call->run;
    Datum found = ask(run, QUERY_SERVICES, span_of(""), NULL), list = list_new(run);
    EACH_ENTRY (entry, run, found) {
        Datum service = map_new(run, SHAPE_STRUCT);
        map_set(run, service, span_of("Name"), string_new(run, entry.key));
        map_set(run, service, span_of("Tags"), entry.value);
        list_add(run, list, service);
    }
    return list;
}

static void add_to_group(Run *run, Datum groups, Span name, Datum member)
{
    const Datum *present = map_find(groups, name);
    Datum group = present ? *present : list_new(run);
    list_add(run, group, member);
    map_set(run, groups, name, group);
}

static Datum run_by_tag(const Invocation *call)
{
    Datum groups = map_new(call->run, SHAPE_PLAIN);
    EACH_ENTRY (service, call->run, call->arguments[0]) {
        Datum tags = map_get(service.value, "Tags");
        EACH_ENTRY (tag, call->run, tags)
            add_to_group(call->run, groups, to_string(call->run, tag.value).text, service.value);
    }
    return groups;
}

static Datum run_by_port(const Invocation *call)
{
    Datum groups = map_new(call->run, SHAPE_PLAIN);
    EACH_ENTRY (service, call->run, call->arguments[0])
        add_to_group(call->run, groups, to_string(call->run, map_get(service.value, "Port")).text, service.value);
    return groups;
}

/* By the values of "KEY,KEY|int,...", joined with _. A number is padded, so that the groups sort by it. */
static Datum run_by_meta(const Invocation *call)
{
    Run *run = call->run;
    Datum keys = split_text(run, text_at(call, 0), span_of(","), -1), groups = map_new(run, SHAPE_PLAIN);
    EACH_ENTRY (service, run, call->arguments[1]) {
        AUTO_BUF Buf name = {0};
        EACH_ENTRY (entry, run, keys) {
            Span key = entry.value.text;
            bool is_int = text_equal(cut_at(run, &key, '|').text.data, "int");
            const Datum *value = map_find(map_get(service.value, "ServiceMeta"), key);
            buf_add_text(&name, entry_at ? "_" : "");
            if (is_int)
                buf_printf(&name, "%05lld", value ? (long long)to_integer(*value) : 0);
            else if (value && is_true(*value))
                print_datum(run, &name, *value);
            else
                buf_printf(&name, "_no_%.*s_", (int)MIN(key.size, LONGEST_QUERY_SUBJECT), key.data);
        }
        add_to_group(run, groups, result_of(call, &name).text, service.value);
    }
    return groups;
}

const Function service_builtins[] = {
    {"service", "s?s", run_service, 0},
    {"nomadService", "a?sa", run_nomad_service, 0},
    {"services nomadServices", "?s", run_services, 0},
    {"byTag", "l", run_by_tag, 0},
    {"byPort", "l", run_by_port, 0},
    {"byMeta", "sl", run_by_meta, 0},
    {0},
};
