/* The cdi plugin offers the devices in Container Device Interface specs as units, and gives a task those that it got.
 */
#include <pthread.h>

#include "edits.h"
#include "nvidia.h"
#include "orch/util/text.h"
#include "units.h"

#define UNKNOWN_MODEL "generic"
/* NVIDIA's container runtime gives a container the cards that this names, and many images set it to "all". */
#define NVIDIA_VARIABLE "NVIDIA_VISIBLE_DEVICES"

typedef struct {
    const OrchHost *host;
    const OrchValue *folders;
    json_t *cards; /* see nvidia_describe */

    pthread_mutex_t lock;
    json_t *uuids; /* by id, as of the last probe */
} Cdi;

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
    static const OrchValue second = {.type = ORCH_STRING, .string = "/var/run/cdi"},
                           first = {.type = ORCH_STRING, .string = "/etc/cdi", .next = &second},
                           usual = {.type = ORCH_LIST, .first = &first};
    (void)call;
    Cdi *cdi = *self = orch_allocated(malloc(sizeof *cdi));
    *cdi = (Cdi){host, orch_get(settings, "spec_dirs") ?: &usual, json_object(), .uuids = json_object()};
    pthread_mutex_init(&cdi->lock, NULL);
    return true;
}

static void destroy(void *self)
{
    ORCH_AUTO_FREE Cdi *cdi = self;
    json_decref(cdi->cards);
    json_decref(cdi->uuids);
    pthread_mutex_destroy(&cdi->lock);
}

static json_t *read_units(const Cdi *cdi, OrchFacts *facts)
{
    json_auto_t *devices = specs_read(cdi->folders, facts);
    return units_of(devices);
}

/* The annotation "example.com/memory" gives the attribute "memory". */
static json_t *attributes_of(const json_t *unit)
{
    json_t *attributes = json_pack("{sO}", "cdi_kind", json_object_get(unit, "kind"));
    json_t *annotations = json_object_get(unit, "annotations");
    for (void *at = json_object_iter(annotations); at; at = json_object_iter_next(annotations, at)) {
        const char *key = json_object_iter_key(at), *name = strrchr(key, '/') ? strrchr(key, '/') + 1 : key;
        if (*name && json_is_string(json_object_iter_value(at)))
            json_object_set(attributes, name, json_object_iter_value(at));
    }
    json_object_update(attributes, orch_json_at(unit, "card.attributes"));
    return attributes;
}

static char *resource_of(const json_t *unit, const char *annotated_model)
{
    const char *of_card = orch_json_text(unit, "card.model");
    ORCH_AUTO_FREE char *model = orch_trimmed(*of_card ? of_card : annotated_model);
    for (char *slash; (slash = strchr(model, '/'));)
        *slash = '-';
    return orch_format("%s/%s/%s", orch_json_text(unit, "vendor"), orch_json_text(unit, "type"),
                       *model ? model : UNKNOWN_MODEL);
}

static void report_unit(const json_t *unit, OrchFacts *facts)
{
    json_auto_t *attributes = attributes_of(unit);
    ORCH_AUTO_FREE char *resource = resource_of(unit, orch_json_text(attributes, "model")),
                        *problem = edits_problem(unit);
    json_object_del(attributes, "model");
    ORCH_AUTO_STRINGS OrchStrings pairs = {0};
    for (void *at = json_object_iter(attributes); at; at = json_object_iter_next(attributes, at))
        orch_strings_add(&pairs, "%s=%s", json_object_iter_key(at),
                         json_string_value(json_object_iter_value(at)) ?: "");
    edits_warn(unit, facts);
    facts->unit(facts, &(OrchUnit){.size = sizeof(OrchUnit),
                                   .resource = resource,
                                   .id = orch_json_text(unit, "name"),
                                   .attributes = (const char *const *)pairs.items,
                                   .problem = json_string_value(orch_json_at(unit, "card.problem")) ?: problem,
                                   .default_variable = unit_is_nvidias(unit) ? NVIDIA_VARIABLE "=void" : NULL,
                                   .origin = ORCH_PROBED,
                                   .source = orch_json_text(unit, "file")});
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    Cdi *cdi = self;
    json_auto_t *units = read_units(cdi, facts);
    nvidia_describe(cdi->host, call, units, cdi->cards, facts);
    JSON_EACH (unit, units) {
        report_unit(unit, facts);
        pthread_mutex_lock(&cdi->lock);
        json_object_set_new(cdi->uuids, orch_json_text(unit, "name"), json_deep_copy(orch_json_at(unit, "card.uuid")));
        pthread_mutex_unlock(&cdi->lock);
    }
    return true;
}

/* The model plays no part, since a card keeps its id when the library stops telling its model. */
static json_t *find_unit(const json_t *units, const char *resource, const char *id)
{
    JSON_EACH (unit, units) {
        ORCH_AUTO_FREE char *prefix =
            orch_format("%s/%s/", orch_json_text(unit, "vendor"), orch_json_text(unit, "type"));
        if (orch_skip_prefix(resource, prefix) && orch_equal(orch_json_text(unit, "name"), id))
            return unit;
    }
    return NULL;
}

/* As Nomad's plugin does, unless the spec sets them. A task that sees every card needs telling which are its own. */
static void name_cards(Cdi *cdi, const json_t *given, bool isolated, OrchGrant *grant)
{
    ORCH_AUTO_STRINGS OrchStrings names = {0};
    pthread_mutex_lock(&cdi->lock);
    JSON_EACH (unit, given) {
        const char *id = orch_json_text(unit, "name");
        if (unit_is_nvidias(unit))
            orch_strings_add(&names, "%s", json_string_value(json_object_get(cdi->uuids, id)) ?: id);
    }
    pthread_mutex_unlock(&cdi->lock);
    if (names.count == 0)
        return;
    ORCH_AUTO_FREE char *list = orch_join(&names, ",");
    ORCH_AUTO_FREE char *for_runtime = orch_format(NVIDIA_VARIABLE "=%s", list),
                        *for_cuda = orch_format("CUDA_VISIBLE_DEVICES=%s", list);
    grant->variable(grant, for_runtime);
    if (!isolated)
        grant->variable(grant, for_cuda);
}

static bool prepare(void *self, OrchCall *call, const OrchDeviceRequest *request, OrchGrant *grant)
{
    Cdi *cdi = self;
    json_auto_t *units = read_units(cdi, NULL), *given = json_array(), *files = json_object();
    for (const OrchUnitName *const *name = request->units; *name; name++) {
        json_t *unit = find_unit(units, (*name)->resource, (*name)->id);
        if (!unit)
            return orch_fail(call, ORCH_NOT_FOUND, "no spec in spec_dirs has the unit %s of %s", (*name)->id,
                             (*name)->resource);
        ORCH_AUTO_FREE char *problem = edits_problem(unit);
        if (problem)
            return orch_fail(call, ORCH_UNAVAILABLE, "the unit %s of %s cannot be used: %s", (*name)->id,
                             (*name)->resource, problem);
        json_array_append(given, unit);
    }
    name_cards(cdi, given, request->isolated, grant);
    JSON_EACH (unit, given) {
        if (!json_object_get(files, orch_json_text(unit, "file")))
            edits_apply(cdi->host, json_object_get(unit, "common"), grant);
        json_object_set_nocheck(files, orch_json_text(unit, "file"), json_true());
        edits_apply(cdi->host, json_object_get(unit, "edits"), grant);
    }
    return true;
}

static const void *find_interface(const char *id)
{
    static const OrchFingerprint fingerprint = {sizeof fingerprint, probe};
    static const OrchDevice device = {sizeof device, prepare};
    if (orch_equal(id, ORCH_FINGERPRINT))
        return &fingerprint;
    return orch_equal(id, ORCH_DEVICE) ? &device : NULL;
}

static const OrchField *const settings_schema[] = {
    ORCH_FIELD("spec_dirs", ORCH_FIELD_STRINGS,
               .help = "The folders of specs; a later one outranks an earlier. By default /etc/cdi and /var/run/cdi."),
    NULL,
};

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "cdi",
    .version = PLUGIN_VERSION,
    .summary = "Offers the GPUs and other devices in Container Device Interface specs, and gives them to tasks.",
    .settings = settings_schema,
    .create = create,
    .destroy = destroy,
    .interface = find_interface,
};
