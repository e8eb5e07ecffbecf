/* Runs orch-nvml, and matches the cards that it lists with the units of the specs. */
#include "nvidia.h"

#include "orch/util/helper.h"
#include "orch/util/text.h"
#include "orch/util/wait.h"

enum {
    /* A probe has ten seconds. */
    ANSWER_MS = 8000,
};

bool unit_is_nvidias(const json_t *unit)
{
    return orch_equal(orch_json_text(unit, "kind"), "nvidia.com/gpu");
}

/* See nvml/main.c. */
static json_t *ask_library(const OrchHost *host, OrchCall *call, const json_t *units)
{
    ORCH_AUTO_FREE char *program = orch_format("%s/orch-nvml", host->plugin_dir);
    const char *path = NULL;
    JSON_EACH (unit, units)
        JSON_EACH (mount, orch_json_at(unit, "common.mounts"))
            if (!path && orch_skip_prefix(strrchr(edit_host_path(mount), '/'), "/libnvidia-ml.so"))
                path = edit_host_path(mount);
    OrchLocalCall local = orch_local_call(call->cancel_fd(call));
    ORCH_AUTO_HELPER OrchHelper helper = {.argv = (const char *[]){program, path, NULL}, .timeout_ms = ANSWER_MS};
    if (!orch_helper_run(&local.call, &helper))
        return json_pack("{so}", "problem", json_sprintf("NVIDIA's library gave no answer: %s", local.message));
    return json_loads(helper.output, 0, NULL)
               ?: json_pack("{so}", "problem",
                            json_sprintf("NVIDIA's library crashed, with the status %d", helper.exit_code));
}

static const json_t *card_with(const json_t *cards, const char *key, const char *value)
{
    JSON_EACH (card, cards)
        if (orch_equal(orch_json_text(card, key), value))
            return card;
    return NULL;
}

/* By its UUID if it has one, since another card may have taken its index and its device node. */
static const json_t *find_card(const json_t *cards, const json_t *unit)
{
    const json_t *names = json_object_get(unit, "names"), *found = NULL;
    JSON_EACH (name, names)
        if (orch_skip_prefix(json_string_value(name), "GPU-") || orch_skip_prefix(json_string_value(name), "MIG-"))
            return card_with(cards, "uuid", json_string_value(name));
    bool is_partition = strchr(orch_json_text(unit, "name"), ':');
    JSON_EACH (node, orch_json_at(unit, "edits.deviceNodes"))
        found = found ?: is_partition ? NULL : card_with(cards, "node", edit_task_path(node));
    JSON_EACH (name, names)
        found = found ?: card_with(cards, "index", json_string_value(name));
    return found;
}

void nvidia_describe(const OrchHost *host, OrchCall *call, const json_t *units, json_t *known, OrchFacts *facts)
{
    json_auto_t *answer = NULL;
    JSON_EACH (unit, units) {
        if (!unit_is_nvidias(unit))
            continue;
        answer = answer ?: ask_library(host, call, units);
        if (json_object_get(answer, "absent")) {
            orch_warn(facts, "its GPUs have no model, memory or health, since NVIDIA's library does not load: %s",
                      orch_json_text(answer, "absent"));
            return;
        }
        const char *id = orch_json_text(unit, "name"), *problem = orch_json_text(answer, "problem");
        const json_t *found = find_card(json_object_get(answer, "cards"), unit);
        if (*orch_json_text(found, "model") && (!json_object_get(found, "problem") || !json_object_get(known, id)))
            json_object_set_new(known, id,
                                json_pack("{sO sO*}", "model", json_object_get(found, "model"), "attributes",
                                          json_object_get(found, "attributes")));
        json_t *card = json_object();
        json_object_update(card, json_object_get(known, id));
        json_object_set(card, "uuid", json_object_get(found, "uuid"));
        problem = *problem ? problem : found ? orch_json_text(found, "problem") : "NVIDIA's library does not find it";
        if (*problem)
            json_object_set_new(card, "problem", json_string(problem));
        json_object_set_new(unit, "card", card);
    }
}
