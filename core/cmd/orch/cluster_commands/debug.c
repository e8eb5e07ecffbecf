/* The commands for finding a fault: following an agent's log, and gathering what agents know in one archive. */
#include <unistd.h>

#include "base/os/clock.h"
#include "base/os/file.h"
#include "cmd/orch/cli/tarball.h"
#include "cmd/orch/job_commands/show.h"

static Error *monitor(Cli *cli)
{
    AUTO_JSON json_t *node = NULL;
    if (cli_text(cli, "node-id"))
        TRY(find_node(cli, cli_text(cli, "node-id"), &node));
    return remote_stream(
        cli, sink_to_output, NULL, "/v1/agent/monitor?plain=true&log_level=%s&log_json=%s&node_id=%s&server_id=%s",
        cli_text(cli, "log-level"), if_set(cli_switch(cli, "json")), get_text(node, "ID"), cli_text(cli, "server-id"));
}

typedef struct {
    Cli *cli;
    char root[48];
    Buf tar, problems;
} Archive;

/* An agent that does not answer is often the very thing to be looked into, so a failure is only noted. */
static void add_answer(Archive *archive, const char *folder, const char *name, Buf *answer, Error *taken)
{
    AUTO_ERROR Error *error = taken;
    AUTO_FREE char *path = xasprintf("%s/%s", archive->root, folder);
    if (error)
        buf_printf(&archive->problems, "%s/%s: %s\n", folder, name, error->message);
    else
        tarball_add(&archive->tar, path, name, answer);
    buf_free(answer);
}

/* With neither id, the agent that is asked. */
static void add_agent(Archive *archive, const char *kind, const char *server_id, const char *node_id)
{
    const Cli *cli = archive->cli;
    AUTO_FREE char *folder = xasprintf("%s%s", kind, text_or_empty(server_id ? server_id : node_id));
    for (char *slash; (slash = strchr(folder, '/'));)
        *slash = '_';
    Buf got = {0};
    size_t problems = archive->problems.size;
#define ADD(name, path)                                                                                                \
    add_answer(archive, folder, name, &got,                                                                            \
               remote_stream(cli, sink_to_buf, &got, path "?pretty&server_id=%s&node_id=%s", server_id, node_id))
    ADD("agent.json", "/v1/agent/self");
    if (archive->problems.size > problems)
        return;
    ADD("debug.json", "/v1/agent/debug");
    ADD("metrics.json", "/v1/metrics");
    ADD("recent.log", "/v1/agent/debug/log");
}

static void add_servers(Archive *archive)
{
    AUTO_JSON json_t *answer = NULL;
    Error *error = remote_get(archive->cli, &answer, "/v1/agent/members");
    Buf text = {0};
    AUTO_FREE char *dumped = answer ? json_dumps(answer, JSON_INDENT(4)) : NULL;
    buf_add_text(&text, text_or_empty(dumped));
    add_answer(archive, "cluster", "members.json", &text, error);
    JSON_EACH (member, get(answer, "Members"))
        add_agent(archive, "server-", get_text(member, "Name"), NULL);
}

static Error *gather(Archive *archive)
{
    AUTO_JSON json_t *self = NULL;
    TRY(remote_get(archive->cli, &self, "/v1/agent/self"));
    AUTO_STRINGS Strings nodes = cli_texts(archive->cli, "node-id");
    VEC_EACH (prefix, &nodes) {
        AUTO_JSON json_t *node = NULL;
        TRY(find_node(archive->cli, prefix, &node));
        add_agent(archive, "node-", NULL, get_text(node, "ID"));
    }
    if (!get_bool(self, "config.Server.Enabled"))
        add_agent(archive, "agent", NULL, NULL);
    add_servers(archive);
    if (archive->problems.size)
        tarball_add(&archive->tar, archive->root, "problems.txt", &archive->problems);
    return NULL;
}

static void archive_free(Archive *archive)
{
    buf_free(&archive->tar);
    buf_free(&archive->problems);
}

static Error *debug(Cli *cli)
{
    CLEANUP(archive_free) Archive archive = {.cli = cli};
    time_t now = time(NULL);
    strftime(archive.root, sizeof archive.root, "orch-debug-%Y-%m-%d-%H%M%SZ", gmtime_r(&now, &(struct tm){0}));
    const char *folder = text_or(cli_text(cli, "output"), ".");
    AUTO_FREE char *path = xasprintf("%s/%s.tar.gz", folder, archive.root);
    AUTO_BUF Buf file = {0};
    TRY(gather(&archive));
    tarball_finish(&archive.tar, &file);
    TRY(folder_make(folder, 0755));
    TRY(file_replace(path, file.data, file.size, 0600, WRITE_ATOMIC));
    print_problem("Left out", archive.problems.data);
    say("Wrote %s", path);
    return NULL;
}

const Command debug_commands[] = {
    {"monitor", NULL, "Follow an agent's log",
     "It shows any level, whatever the agent's own log_level is, until it is interrupted.",
     FLAGS(TEXT("log-level", "LEVEL", "trace, debug, info (the default), warn or error."),
           TEXT("node-id", "NODE", "Follow this node, and not the agent that is asked."),
           TEXT("server-id", "NAME", "Follow this server, or with \"leader\" the one that leads."),
           SWITCH("json", "Print JSON.")),
     .run = monitor},
    {"operator debug", NULL, "Write an archive for finding a fault",
     "From each server and the agent that is asked, it has the scheduler's queues, the plan in flight, the slowest "
     "turns of the loop, Raft's state, metrics, and the recent log down to debug level. It has no variable, key "
     "or token, and of jobs only their names and why a task did not start. It needs no leader.",
     FLAGS(TEXT("output", "FOLDER", "Write it here, and not in the present folder."),
           TEXT("node-id", "NODE", "Include this node too. It may be repeated.")),
     .run = debug},
    {0},
};
