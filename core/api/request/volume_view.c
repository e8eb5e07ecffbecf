/* A volume as the API shows it. */
#include "api/request/views.h"

/* clang-format off */
const Type volume_stub_type = TYPE(Volume,
    FIELD(Volume, id, ID, 0, "ID"),
    FIELD(Volume, namespace_name, STRING, 0, "Namespace"),
    FIELD(Volume, name, STRING, 0, "Name"),
    FIELD(Volume, plugin, STRING, 0, "PluginID"),
    FIELD(Volume, pool, STRING, 0, "NodePool"),
    FIELD(Volume, node_id, ID, 0, "NodeID"),
    FIELD(Volume, options.capacity_bytes, INT, 0, "CapacityBytes"),
    FIELD(Volume, state, ENUM, 0, "State", .names = volume_state_names),
    FIELD(Volume, create_time_ns, INT, 0, "CreateTime"),
    FIELD(Volume, modify_time_ns, INT, 0, "ModifyTime"),
    FIELD(Volume, create_index, INT, 0, "CreateIndex"),
    FIELD(Volume, modify_index, INT, 0, "ModifyIndex"));
/* clang-format on */

static Volume shown_as(const Volume *volume, VolumeState state, const char *description)
{
    Volume view = *volume;
    view.state = (uint8_t)state;
    view.error = (char *)description;
    return view;
}

Volume volume_view(const State *state, const Volume *volume)
{
    static const char *const awaited[] = {"its node has yet to create it", "its node has yet to find it",
                                          "its node has yet to delete it", ""};
    const Node *node = state_node(state, volume->node_id);
    if (!node || node->status == NODE_DOWN)
        return shown_as(volume, VOLUME_UNAVAILABLE, node ? "its node is down" : "its node is gone");
    if (volume->operation)
        return shown_as(volume, VOLUME_PENDING, awaited[volume->operation->action]);
    const HostVolume *offered = node_volume(node, volume->name);
    if (offered && !id_is_set(offered->id))
        return shown_as(volume, VOLUME_UNAVAILABLE, "its node's configuration has a host_volume of the same name");
    return shown_as(volume, volume->state, volume->error);
}
