/* Fetches a repository with the node's git. */
#include "fetch/clone.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/clock.h"
#include "base/os/file.h"

enum {
    READ_BYTES = 4096,
    KEPT_OUTPUT_BYTES = 1024,
    LONGEST_POLL_MS = 60000,
};

typedef struct {
    const Source *source;
    const char *tree;
    int64_t deadline_ns;
} Git;

/* Keeps the end of what git says. False if the deadline passes first. */
static bool read_output(const Git *git, int fd, Buf *said)
{
    for (int64_t left_ns; (left_ns = git->deadline_ns - clock_monotonic_ns()) > 0;) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)MIN(timer_ms(left_ns), LONGEST_POLL_MS)) <= 0)
            continue;
        ssize_t size = read(fd, buf_room(said, READ_BYTES), READ_BYTES);
        if (size <= 0)
            return true;
        buf_resize(said, said->size + (size_t)size);
        buf_consume(said, said->size - MIN(said->size, KEPT_OUTPUT_BYTES));
    }
    return false;
}

static Error *failure(const Git *git, const char *command, const Buf *said)
{
    AUTO_BUF Buf text = {0};
    const char *rest = buf_text(said);
    for (const char *url; (url = strstr(rest, git->source->url)); rest = url + strlen(git->source->url))
        buf_printf(&text, "%.*s%s", (int)(url - rest), rest, git->source->shown);
    buf_add_text(&text, rest);
    AUTO_STRINGS Strings lines = strings_split(buf_text(&text), '\n');
    AUTO_FREE char *reason = strings_join(&lines, "; ");
    return error_new(ERROR_UNAVAILABLE, "git %s failed: %s", command, reason);
}

/* `words` end with NULL. */
static Error *run_git(const Git *git, const char *const *words)
{
    AUTO_VEC VEC(const char *) argv = {0};
    vec_push(&argv, "git");
    vec_push(&argv, "-C");
    vec_push(&argv, git->tree);
    for (size_t i = 0; i == 0 || words[i - 1]; i++)
        vec_push(&argv, words[i]);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_system(errno, "cannot make a pipe");
    AUTO_CLOSE int output = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    pid_t pid;
    int problem = posix_spawnp(&pid, "git", &actions, NULL, (char *const *)argv.items, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (problem)
        return error_system(problem, "cannot run git, which this node needs for a git artifact");

    AUTO_BUF Buf said = {0};
    bool in_time = read_output(git, output, &said);
    if (!in_time)
        kill(pid, SIGKILL);
    int status = -1;
    waitpid(pid, &status, 0);
    if (!in_time)
        return error_new(ERROR_UNAVAILABLE, "git %s took longer than the node's artifact.git_timeout", words[0]);
    return status == 0 ? NULL : failure(git, words[0], &said);
}

static Error *use_ssh_key(const char *encoded, const char *scratch)
{
    AUTO_BUF Buf key = {0};
    AUTO_FREE char *path = xasprintf("%s/key", scratch);
    TRY_WRAP(base64_decode(&key, encoded, strlen(encoded)), "the option sshkey");
    TRY(file_replace(path, key.data, key.size, 0600, WRITE_ATOMIC));
    setenv("ORCH_SSH_KEY", path, true);
    setenv("GIT_SSH_COMMAND", "ssh -o BatchMode=yes -o IdentitiesOnly=yes -i \"$ORCH_SSH_KEY\"", true);
    return NULL;
}

Error *clone_repository(const FetchRequest *request, const Source *source, const char *scratch)
{
    const char *ref = string_map_get(&source->options, "ref"), *depth = string_map_get(&source->options, "depth");
    if (request->headers.count)
        return error_new(ERROR_INVALID,
                         "a repository takes no headers; put credentials in its address, or give the option sshkey");
    if (text_after(ref, "-"))
        return error_new(ERROR_INVALID, "\"%s\" is not a branch, tag or commit", ref);
    /* Neither the source nor a submodule may name the node's own files, or a command to run. */
    setenv("GIT_ALLOW_PROTOCOL", "http:https:ssh:git", true);
    setenv("GIT_TERMINAL_PROMPT", "0", true);
    if (request->insecure)
        setenv("GIT_SSL_NO_VERIFY", "1", true);
    if (string_map_get(&source->options, "sshkey"))
        TRY(use_ssh_key(string_map_get(&source->options, "sshkey"), scratch));

    AUTO_FREE char *tree = xasprintf("%s/tree", scratch);
    TRY(folder_make(tree, 0755));
    Git git = {source, tree,
               request->git_timeout_ns > 0 ? saturating_add(clock_monotonic_ns(), request->git_timeout_ns) : INT64_MAX};
    if (!text_is_empty(depth) && !text_equal(depth, "0")) {
        AUTO_FREE char *limit = xasprintf("--depth=%s", depth);
        AUTO_FREE char *branch = text_is_empty(ref) ? xstrdup("--single-branch") : xasprintf("--branch=%s", ref);
        TRY(run_git(&git, (const char *[]){"clone", "--quiet", limit, branch, "--", source->url, ".", NULL}));
    } else {
        TRY(run_git(&git, (const char *[]){"clone", "--quiet", "--", source->url, ".", NULL}));
        if (!text_is_empty(ref))
            TRY(run_git(&git, (const char *[]){"checkout", "--quiet", ref, "--", NULL}));
    }
    return run_git(&git, (const char *[]){"submodule", "update", "--quiet", "--init", "--recursive", NULL});
}
