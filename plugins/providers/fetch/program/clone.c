/* Fetches a repository with the node's git. */
#include "clone.h"

#include <errno.h>
#include <fcntl.h>
#include <gnutls/gnutls.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "failure.h"
#include "orch/util/text.h"

enum {
    /* A server can have git say any amount, so orch_helper_run, which holds all of it, will not do. */
    KEPT_OUTPUT_BYTES = 8192,
    SHOWN_OUTPUT_BYTES = 700,
    LONGEST_POLL_MS = 60000,
    NS_PER_MS = 1000000,
};

typedef struct {
    OrchCall *call;
    const Source *source;
    const char *tree;
    int64_t deadline_ms;
} Git;

/* Keeps the end of what git says, as a string. False if the deadline passes first. */
static bool read_output(const Git *git, int fd, char said[2 * KEPT_OUTPUT_BYTES + 1])
{
    size_t kept = 0;
    for (int64_t left_ms; (left_ms = git->deadline_ms - orch_monotonic_ms()) > 0;) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)MIN(left_ms, LONGEST_POLL_MS)) <= 0)
            continue;
        ssize_t size = read(fd, said + kept, KEPT_OUTPUT_BYTES);
        if (size <= 0)
            return true;
        size_t total = kept + (size_t)size;
        kept = MIN(total, KEPT_OUTPUT_BYTES);
        memmove(said, said + total - kept, kept);
        said[kept] = '\0';
    }
    return false;
}

/* Shows the end of what git said on one line, without the credentials in the address. */
static bool fail_with_output(const Git *git, const char *command, const char *said)
{
    ORCH_AUTO_STRINGS OrchStrings pieces = {0};
    for (const char *url; (url = strstr(said, git->source->url)); said = url + strlen(git->source->url))
        orch_strings_add(&pieces, "%.*s", (int)(url - said), said);
    orch_strings_add(&pieces, "%s", said);
    ORCH_AUTO_FREE char *text = orch_join(&pieces, git->source->shown);
    ORCH_AUTO_STRINGS OrchStrings lines = orch_split(text, "\r\n");
    ORCH_AUTO_FREE char *reason = orch_join(&lines, "; ");
    size_t length = strlen(reason);
    return orch_fail_for_now(git->call, ORCH_UNAVAILABLE, "git %s failed: %s", command,
                             reason + length - MIN(length, SHOWN_OUTPUT_BYTES));
}

/* `words` end with NULL. */
static bool run_git(const Git *git, const char *const *words)
{
    ORCH_AUTO_STRINGS OrchStrings argv = {0};
    orch_strings_add(&argv, "git");
    orch_strings_add_pair(&argv, "-C", git->tree);
    for (size_t i = 0; words[i]; i++)
        orch_strings_add(&argv, "%s", words[i]);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_to(git->call, "make a pipe");
    ORCH_AUTO_CLOSE int output = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    pid_t pid;
    int problem = posix_spawnp(&pid, "git", &actions, NULL, argv.items, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (problem)
        return orch_fail(git->call, ORCH_UNAVAILABLE, "cannot run git, which this node needs for a git artifact: %s",
                         strerror(problem));

    char said[2 * KEPT_OUTPUT_BYTES + 1] = "";
    bool in_time = read_output(git, output, said);
    if (!in_time)
        kill(pid, SIGKILL);
    int status = -1;
    waitpid(pid, &status, 0);
    if (!in_time)
        return orch_fail_for_now(git->call, ORCH_UNAVAILABLE, "git %s took longer than the node's artifact.git_timeout",
                                 words[0]);
    return status == 0 || fail_with_output(git, words[0], said);
}

static bool use_ssh_key(OrchCall *call, const char *encoded, const char *scratch)
{
    /* GnuTLS insists on the padding, which a job may leave out. */
    ORCH_AUTO_FREE char *trimmed = orch_trimmed(encoded), *path = orch_format("%s/key", scratch);
    size_t digits = strcspn(trimmed, "=");
    ORCH_AUTO_FREE char *padded = orch_format("%.*s%.*s", (int)digits, trimmed, (int)(-digits % 4), "===");
    gnutls_datum_t key = {0};
    if (gnutls_base64_decode2(&(gnutls_datum_t){(unsigned char *)padded, (unsigned)strlen(padded)}, &key) < 0)
        return orch_fail(call, ORCH_INVALID, "the option sshkey is not base64; encode the key with `base64 -w0`");
    ORCH_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool written = fd < 0 ? fail_to(call, "save the sshkey") : write_all(call, fd, path, key.data, key.size);
    gnutls_free(key.data);
    setenv("ORCH_SSH_KEY", path, true);
    setenv("GIT_SSH_COMMAND", "ssh -o BatchMode=yes -o IdentitiesOnly=yes -i \"$ORCH_SSH_KEY\"", true);
    return written;
}

static bool check_out(const Git *git, const char *ref, const char *depth)
{
    const char *url = git->source->url;
    if (!*depth || orch_equal(depth, "0"))
        return run_git(git, (const char *[]){"clone", "--quiet", "--", url, ".", NULL}) &&
               (!*ref || run_git(git, (const char *[]){"checkout", "--quiet", ref, "--", NULL}));
    ORCH_AUTO_FREE char *limit = orch_format("--depth=%s", depth);
    ORCH_AUTO_FREE char *branch = *ref ? orch_format("--branch=%s", ref) : orch_format("--single-branch");
    return run_git(git, (const char *[]){"clone", "--quiet", limit, branch, "--", url, ".", NULL});
}

bool clone_repository(OrchCall *call, const Request *request, const Source *source, const char *scratch)
{
    const char *ref = source_option(source, "ref") ?: "", *key = source_option(source, "sshkey");
    if (json_object_size(request->headers))
        return orch_fail(call, ORCH_INVALID,
                         "a repository takes no headers; put credentials in its address, or give the option sshkey");
    if (*ref == '-')
        return orch_fail(call, ORCH_INVALID, "\"%s\" is not a branch, tag or commit", ref);
    /* Neither the source nor a submodule may name the node's own files, or a command to run. */
    setenv("GIT_ALLOW_PROTOCOL", "http:https:ssh:git", true);
    setenv("GIT_TERMINAL_PROMPT", "0", true);
    if (request->insecure)
        setenv("GIT_SSL_NO_VERIFY", "1", true);
    if (key && !use_ssh_key(call, key, scratch))
        return false;

    ORCH_AUTO_FREE char *tree = orch_format("%s/tree", scratch);
    if (mkdir(tree, 0755) != 0)
        return fail_to(call, "make a folder for the repository");
    int64_t timeout_ns = request_limit(request, "git_timeout");
    const Git git = {call, source, tree, timeout_ns > 0 ? orch_monotonic_ms() + timeout_ns / NS_PER_MS : INT64_MAX};
    return check_out(&git, ref, source_option(source, "depth") ?: "") &&
           run_git(&git, (const char *[]){"submodule", "update", "--quiet", "--init", "--recursive", NULL});
}
