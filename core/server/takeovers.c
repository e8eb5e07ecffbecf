/* Decides whether an agent may take over a node that another instance holds: see model/cluster/instance.h. It may be
 * the same machine after a reboot, a folder that has moved, or a copy beside a live original. So its registration waits
 * while the holder is asked for a sign of life. The holder is in the node's row, and a new leader knows it too. */
#include "base/os/log.h"
#include "model/cluster/instance.h"
#include "server/parts.h"

enum {
    /* For a holder that is connected to this server. After a loss of power it only seems to be. */
    ANSWER_MS = 1000,
    /* For one that may be looking for a new leader, or restarting. */
    RETURN_MS = 5000,
    /* The first may have been sent before the holder died. The second follows this server's answer to it. */
    PULLS_OF_A_LIVE_HOLDER = 2,
};

typedef struct {
    Link link;
    Takeovers *takeovers;
    RpcRequest *request;
    Node *node;
    Id holder;
    int holder_pulls;
    Alarm *deadline;
} Takeover;

struct Takeovers {
    Server *server;
    Pulls *pulls;
    List waiting;
};

/* Takes the error. Without one, the agent gets the node. */
static void finish(Takeover *takeover, Error *refusal)
{
    link_remove(&takeover->link);
    if (refusal)
        rpc_reply_error(takeover->request, refusal);
    else
        node_calls_admit(takeover->takeovers->server->node_calls, takeover->request, takeover->node);
    alarm_free(takeover->deadline);
    record_unref(takeover->node);
    free(takeover);
}

static void cancel(void *takeover)
{
    finish(takeover, error_not_leading());
}

/* An agent in another location would start the holder's tasks a second time, so the holder must be given up first. */
static Error *check_holder_is_gone(const Takeover *takeover)
{
    const Server *server = takeover->takeovers->server;
    const NodeEntry *entry = state_node_entry(server->state, takeover->node->id);
    if (!entry || !entry->node || !id_equal(node_instance(entry->node), takeover->holder))
        return error_new(ERROR_UNAVAILABLE, "the node has changed hands meanwhile");
    if (!instances_differ_in_location(takeover->holder, node_instance(takeover->node)))
        return NULL;
    if (entry->unknown)
        return error_new(ERROR_UNAVAILABLE,
                         "node %s may still run allocations from another copy of this data folder; if it does not, "
                         "end them with `orch alloc stop`",
                         entry->node->name);
    if (!heartbeats_is_overdue(server->leader->heartbeats, entry->node->id))
        return error_new(ERROR_UNAVAILABLE, "node %s was heard a moment ago, from another copy of this data folder",
                         entry->node->name);
    return NULL;
}

static void on_deadline(void *takeover)
{
    finish(takeover, check_holder_is_gone(takeover));
}

static int64_t wait_ms(const Node *holder, const Node *node, bool holder_is_connected)
{
    if (holder->status == NODE_DOWN)
        return 0;
    if (instances_differ_in_location(node_instance(holder), node_instance(node)))
        return ANSWER_MS; /* It asks again until the holder is overdue. */
    /* Copies of a whole disk on machines that have no serial number differ only in their address. */
    if (id_is_set(node_instance(holder)) && !text_equal(holder->http_address, node->http_address))
        return RETURN_MS;
    return holder_is_connected ? ANSWER_MS : 0;
}

void takeovers_begin(Takeovers *takeovers, RpcRequest *request, const Node *holder, Node *node)
{
    Takeover *takeover = NEW(Takeover);
    *takeover = (Takeover){.takeovers = takeovers,
                           .request = request,
                           .node = record_ref(node),
                           .holder = node_instance(holder),
                           .deadline = alarm_new(takeovers->server->loop, on_deadline, takeover)};
    list_append(&takeovers->waiting, &takeover->link);
    int64_t delay_ms = wait_ms(holder, node, pulls_answer_now(takeovers->pulls, node->id));
    if (delay_ms == 0) {
        on_deadline(takeover);
        return;
    }
    rpc_request_watch(request, cancel, takeover);
    alarm_set(takeover->deadline, delay_ms);
}

bool takeovers_note_pull(Takeovers *takeovers, const Node *holder)
{
    bool is_contested = false;
    for (Link *link = takeovers->waiting.first, *next; link; link = next) {
        next = link->next;
        Takeover *takeover = CONTAINER_OF(link, Takeover, link);
        if (!id_equal(takeover->node->id, holder->id) || !id_equal(takeover->holder, node_instance(holder)))
            continue;
        if (++takeover->holder_pulls < PULLS_OF_A_LIVE_HOLDER) {
            is_contested = true;
            continue;
        }
        log_warn("server", "the agent %s at %s has a copy of the data folder of node %s (%s), and is refused that node",
                 takeover->node->name, rpc_request_peer(takeover->request), holder->name, ID_TEXT(holder->id));
        finish(takeover, error_new(ERROR_CONFLICT, "the agent %s at %s is alive, and has the same node id, %s",
                                   holder->name, text_or_empty(holder->http_address), ID_TEXT(holder->id)));
    }
    return is_contested;
}

Takeovers *takeovers_new(Server *server, Pulls *pulls)
{
    Takeovers *takeovers = NEW(Takeovers);
    *takeovers = (Takeovers){.server = server, .pulls = pulls};
    return takeovers;
}

void takeovers_dismiss(Takeovers *takeovers)
{
    for (Link *link = takeovers->waiting.first, *next; link; link = next) {
        next = link->next;
        cancel(CONTAINER_OF(link, Takeover, link));
    }
}
