/* The routes that create, register and delete volumes. Each logs an operation, and answers when the node has reported
 * on it. The operation goes on even if its caller leaves. */
#include "api/request/access.h"
#include "api/request/body.h"
#include "api/request/internal.h"
#include "api/volumes/volumes.h"

typedef struct {
    Record record;
    Volume *volume;
} VolumeBody;

/* clang-format off */
static const Type volume_body_type = TYPE(VolumeBody,
    FIELD(VolumeBody, volume, RECORD, 0, "Volume", .type = &volume_type),
    COMPUTED("PolicyOverride", NULL));
/* clang-format on */

static Error *submit(Request *request, const Volume *volume, VolumeAction action, bool is_update, AfterCommit *after)
{
    EditVolume edit = {RECORD_OF(edit_volume_type), (Volume *)volume, (uint8_t)action, is_update};
    return request_submit(request, &edit, after);
}

static Error *failure_of(const Request *request, const Volume *volume)
{
    const Node *node = state_node(request->state, volume->node_id);
    return error_new(ERROR_FAILED, "volume \"%s\" on node %s: %s", volume->name,
                     node ? node->name : ID_TEXT(volume->node_id), text_or_empty(volume->error));
}

static Error *reply_forgotten(Request *request, Outcome *outcome)
{
    return outcome->refusal ? TAKE(outcome->refusal) : failure_of(request, outcome->row);
}

static Error *await_operation(Request *request, const Volume *volume)
{
    const char *action = volume_action_names[volume->operation->action];
    TRY_WRAP(volume_need_node(request->state, volume), "it will %s the volume %s if it comes back", action,
             request->argument);
    request->seen_index = INT64_MAX;
    if (request_waits_for(request, request->state->index, watched_id(volume->node_id)))
        return NULL;
    return error_new(ERROR_TIMEOUT, "its node has yet to %s the volume; `orch volume status %.8s` shows when it has",
                     action, request->argument);
}

/* The request's argument is the volume's id by now. */
static Error *reply_when_done(Request *request)
{
    Id id;
    const Volume *volume = id_parse(request->argument, &id) ? state_volume(request->state, id) : NULL;
    bool deletes = text_equal(request->route->method, "DELETE");
    if (volume && volume->operation)
        return await_operation(request, volume);
    if (!volume && !deletes)
        return error_new(ERROR_CONFLICT, "volume %s has been deleted meanwhile", request->argument);
    /* One that never came to be leaves nothing behind. */
    if (volume && !deletes && !volume->is_provisioned)
        return submit(request, volume, VOLUME_FORGET, false, reply_forgotten);
    if (volume && (deletes || !text_is_empty(volume->error)))
        return failure_of(request, volume);
    request_set_index(request, request->state->index);
    json_begin_object(&request->json);
    if (volume) {
        json_write_key(&request->json, "Volume");
        request_write_volume(request, volume);
        request_put_warnings(request);
    }
    json_end_object(&request->json);
    return request_reply_json(request);
}

static Error *on_logged(Request *request, Outcome *outcome)
{
    TRY(TAKE(outcome->refusal));
    text_set(&request->argument, ID_TEXT(((const Volume *)outcome->row)->id));
    request->continuation = reply_when_done;
    return reply_when_done(request);
}

static void choose_again(void *request)
{
    request_resume(request);
}

/* Another request may have given the chosen node a volume of the same name meanwhile. */
static Error *on_new_logged(Request *request, Outcome *outcome)
{
    if (!outcome->refusal || outcome->refusal->code != ERROR_CONFLICT)
        return on_logged(request, outcome);
    request_suspend(request, choose_again, 0);
    return NULL;
}

static Error *inherit(const char *key, char **given, const char *present)
{
    if (!text_is_empty(*given) && !text_equal(*given, present))
        return error_new(ERROR_INVALID, "%s: the volume has \"%s\", which cannot be changed", key,
                         text_or_empty(present));
    text_set(given, present);
    return NULL;
}

static Error *prepare_update(const Request *request, Volume *volume)
{
    const Volume *present = state_volume(request->state, volume->id);
    if (!present || !text_equal(present->namespace_name, volume->namespace_name))
        return error_new(ERROR_NOT_FOUND, "id: namespace \"%s\" has no volume %s to update; leave it out for a new one",
                         volume->namespace_name, ID_TEXT(volume->id));
    if (id_is_set(volume->node_id) && !id_equal(volume->node_id, present->node_id))
        return error_new(ERROR_INVALID, "node_id: the volume is on %s, and cannot move", ID_TEXT(present->node_id));
    volume->node_id = present->node_id;
    TRY(inherit("name", &volume->name, present->name));
    TRY(inherit("plugin_id", &volume->plugin, present->plugin));
    TRY(text_equal(volume->pool, EVERY_POOL) ? NULL : inherit("node_pool", &volume->pool, present->pool));
    return volume_need_node(request->state, present);
}

static Error *provide(Request *request, VolumeAction action)
{
    AUTO_RECORD VolumeBody *body = NULL;
    TRY(request_record(request, &volume_body_type, &body));
    Volume *volume = body->volume;
    if (!volume)
        return error_new(ERROR_INVALID, "Volume: the request has none");
    if (text_is_empty(volume->namespace_name))
        text_set(&volume->namespace_name, request->namespace_name);
    request_note_name(request, text_or_empty(volume->name));
    TRY(rights_demand(request->rights, request->route->permission, volume->namespace_name, NULL));
    TRY(state_need_namespace(request->state, volume->namespace_name));
    bool is_update = id_is_set(volume->id);
    if (is_update)
        TRY(prepare_update(request, volume));
    TRY(volume_prepare(volume, action));
    if (!is_update) {
        TRY(volume_choose_node(request->state, volume));
        volume->id = id_new();
    }
    /* Servers that lag are a conflict too, which no other node would end. */
    bool may_choose_again = !is_update && state_has(request->state, CHANGE_VOLUMES);
    return submit(request, volume, action, is_update, may_choose_again ? on_new_logged : on_logged);
}

static Error *create_volume(Request *request)
{
    return provide(request, VOLUME_CREATE);
}

static Error *register_volume(Request *request)
{
    return provide(request, VOLUME_REGISTER);
}

static Error *delete_volume(Request *request)
{
    const Volume *volume;
    bool force = false;
    TRY(request_bool(request, "force", &force));
    TRY(request_find_volume(request, &volume));
    AUTO_ERROR Error *unreachable = volume_need_node(request->state, volume);
    if (unreachable && !force && volume_may_have_data(volume))
        return error_new(ERROR_CONFLICT, "%s. With -force, orch forgets the volume and leaves its data",
                         unreachable->message);
    bool is_stuck = unreachable || volume->operation || volume->state == VOLUME_UNAVAILABLE;
    return submit(request, volume, force && is_stuck ? VOLUME_FORGET : VOLUME_DELETE, false, on_logged);
}

static Error *delete_claim(Request *request)
{
    Id id;
    const VolumeClaim *claim = id_parse(request->argument, &id) ? state_claim(request->state, id) : NULL;
    if (!claim)
        return error_new(ERROR_NOT_FOUND, "claim not found: there is no claim %s", request->argument);
    TRY(rights_demand(request->rights, request->route->permission, claim->namespace_name, NULL));
    return request_submit(request, &(DeleteClaim){RECORD_OF(delete_claim_type), claim->id}, NULL);
}

const Route volume_write_routes[] = {
    {"PUT", "/v1/volume/host/create", ON_SERVER, "host-volume-create", ABOUT_JOB_IN_BODY, create_volume},
    {"PUT", "/v1/volume/host/register", ON_SERVER, "host-volume-register", ABOUT_JOB_IN_BODY, register_volume},
    {"DELETE", "/v1/volume/host/*", ON_SERVER, "host-volume-delete", ABOUT_NAMESPACE, delete_volume},
    {"DELETE", "/v1/volumes/claim/*", ON_SERVER, "host-volume-write", ABOUT_CLUSTER, delete_claim},
    {0},
};
