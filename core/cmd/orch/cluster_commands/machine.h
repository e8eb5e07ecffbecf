/* Sets this machine up as a member of a secured cluster: its files, and its agent. */
#pragma once

#include "cmd/orch/cli/command.h"
#include "lang/config/config.h"

typedef struct {
    AgentConfig *config; /* what the machine's files said before, with this command's flags and the paths of its keys */
    char *host;          /* by which the others reach it */
    char *config_file;
    bool is_server, runs_tasks;
    Strings servers; /* to join: their Raft ports for a server, and their RPC ports for a client */
} Machine;

#define MACHINE_FLAGS                                                                                                  \
    TEXT("advertise", "ADDRESS", "This machine's address, where it has several."),                                     \
        TEXT("data-dir", "FOLDER", "Where the agent keeps its state; else as configured, or /var/lib/orch."),          \
        SWITCH("client", "With -client=false, a server runs no tasks.")

/* Fails if the machine is in a cluster already. Makes the folders. Free it either way. */
MUST_USE Error *machine_prepare(const Cli *cli, bool is_server, Machine *machine);
void machine_free(Machine *machine);
#define AUTO_MACHINE CLEANUP(machine_free)

MUST_USE Error *machine_write_file(const char *path, const char *text, bool is_secret);
/* Writes the configuration and starts the agent. From then on `cli` speaks to that, with this token, which may be NULL.
 */
MUST_USE Error *machine_start(Cli *cli, const Machine *machine, const char *token);
/* Waits until the agent is healthy, which it is once it knows a leader. */
MUST_USE Error *machine_await(Cli *cli, const Machine *machine);
/* Has `cli` go by its `settings` alone, and speak to this address. */
void cli_pin(Cli *cli, const char *address);
