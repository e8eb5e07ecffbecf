/* Saves the verdict on a copied or moved data folder, off the loop, and then restarts the client. */
#include "client/rejoin.h"

#include "base/os/file.h"
#include "base/os/log.h"
#include "client/assembly.h"
#include "client/files/folders.h"

enum {
    RETRY_MS = 2000
};

struct Rejoin {
    Client *client;
    Work work;
    Alarm *alarm;
    bool as_new_node, is_working, is_saved;
};

/* The original has all this too, and the runs that it names are the original's. */
static Error *remove_copied_work(const ClientConfig *config)
{
    static const char *const copied[] = {"allocations", "drivers", "netns"};
    for (size_t at = 0; at < COUNT_OF(copied); at++) {
        AUTO_FREE char *path = xasprintf("%s/%s", config->state_dir, copied[at]);
        TRY(path_remove(path));
    }
    AUTO_STRINGS Strings names = {0};
    TRY(folder_list(config->alloc_dir, &names));
    VEC_EACH (name, &names) {
        AUTO_FREE char *path = xasprintf("%s/%s", config->alloc_dir, name);
        if (id_parse(name, &(Id){0}))
            log_failure(LEVEL_WARN, "client", folders_remove(path));
    }
    return NULL;
}

static Error *run_save(Work *work)
{
    Rejoin *rejoin = CONTAINER_OF(work, Rejoin, work);
    const ClientConfig *config = &rejoin->client->config->client;
    /* The servers cannot know of an original that is in another cluster, as when they were copied too. */
    if (!rejoin->as_new_node && identity_has_local_original(config->state_dir)) {
        log_warn("client",
                 "an agent on this machine runs on the original of this data folder, so this one joins as a new node");
        rejoin->as_new_node = true;
    }
    if (rejoin->as_new_node && rejoin->client->identity.is_copy)
        TRY(remove_copied_work(config));
    if (rejoin->as_new_node)
        TRY(identity_renew(config->state_dir));
    return identity_claim_folder(config->state_dir);
}

static void on_saved(Work *work, Error *error)
{
    Rejoin *rejoin = CONTAINER_OF(work, Rejoin, work);
    rejoin->is_working = false;
    rejoin->is_saved = !log_failure(rejoin->client->halted ? LEVEL_DEBUG : LEVEL_ERROR, "client",
                                    error_wrap(error, "cannot save this node's identity"));
    alarm_set(rejoin->alarm, rejoin->is_saved ? 0 : RETRY_MS);
}

static void advance(void *context)
{
    static const WorkKind save = {"saving the identity", WORK_STOP, 0, run_save, on_saved, NULL};
    Rejoin *rejoin = context;
    if (rejoin->is_saved) {
        client_restart(rejoin->client);
        return;
    }
    rejoin->is_working = true;
    workers_submit(rejoin->client->workers, &rejoin->work, &save, NULL);
}

static void begin(Client *client, bool as_new_node)
{
    Rejoin *rejoin = client->rejoin = NEW(Rejoin);
    *rejoin = (Rejoin){client, .alarm = alarm_new(client->loop, advance, rejoin), .as_new_node = as_new_node};
    advance(rejoin);
}

void rejoin_as_same_node(Client *client)
{
    if (client->rejoin)
        return;
    log_info("client", "the servers hear of no other agent with node %s", ID_TEXT(client->identity.id));
    begin(client, false);
}

void rejoin_as_new_node(Client *client, const char *reason)
{
    if (client->rejoin)
        return;
    log_warn("client", "one data folder is a copy of the other: %s. This agent %sjoins as a new node", reason,
             client->identity.is_copy ? "" : "stops its tasks and ");
    begin(client, true);
}

void rejoin_free(Rejoin *rejoin)
{
    if (!rejoin)
        return;
    alarm_free(rejoin->alarm);
    if (!rejoin->is_working) /* Its thread is stuck on the disk. */
        free(rejoin);
}
