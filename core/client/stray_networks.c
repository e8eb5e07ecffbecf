/* Finds the network namespaces that belong to no allocation and no run, and has them taken down. */
#include "client/stray_networks.h"

#include "base/os/file.h"
#include "base/os/log.h"
#include "client/context/allocs.h"
#include "client/environment/network.h"

typedef struct {
    Work work;
    Client *client;
    NetworkPlace place;
    Id alloc_id;
} Removal;

static Error *run_removal(Work *work)
{
    const Removal *removal = CONTAINER_OF(work, Removal, work);
    return network_down_by_id(&removal->place, removal->alloc_id, &work->call);
}

static void on_removed(Work *work, Error *result)
{
    AUTO_FREE Removal *removal = CONTAINER_OF(work, Removal, work);
    AUTO_ERROR Error *error = result;
    Client *client = removal->client;
    network_place_free(&removal->place);
    if (client->halted)
        return;
    if (error)
        log_warn("client", "cannot take down all of the network of the unknown allocation %s: %s",
                 ID_TEXT(removal->alloc_id), error->message);
    if (--client->stray_networks == 0)
        allocs_unpark(client);
}

static bool is_known(const Client *client, Id id)
{
    if (allocs_find(client, id))
        return true;
    HASH_EACH (slot, &client->allocs)
        VEC_EACH (task, &((const AllocRunner *)slot->value)->stored.progress->tasks)
            if (task->network && id_equal(task->network->id, id))
                return true;
    return false;
}

void stray_networks_remove(Client *client)
{
    static const WorkKind kind = {"release", WORK_STOP, 2 * MINUTE, run_removal, on_removed, NULL};
    AUTO_FREE char *folder = xasprintf("%s/" NAMESPACES_FOLDER, client->config->client.state_dir);
    AUTO_STRINGS Strings names = {0};
    error_free(folder_list(folder, &names)); /* Most nodes have no such folder. */
    VEC_EACH (name, &names) {
        Id id;
        if (!id_parse(name, &id) || is_known(client, id))
            continue;
        log_info("client", "taking down the network of the unknown allocation %s", name);
        Removal *removal = NEW(Removal);
        *removal = (Removal){.client = client, .place = network_place_new(client, NULL, NULL), .alloc_id = id};
        client->stray_networks++;
        workers_submit(client->workers, &removal->work, &kind, NULL);
    }
}
