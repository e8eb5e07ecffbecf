/* Serves the API on each task's socket, to callers that show a token. */
#include "client/secrets/task_api.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "api/acl/secrets.h"
#include "base/os/beneath.h"
#include "base/os/file.h"
#include "base/os/log.h"
#include "model/job/identities.h"
#include "net/http/listener.h"

/* The task may have put something else in the socket's place by now. */
static Error *open_to_all(int folder)
{
    AUTO_CLOSE int fd = openat(folder, TASK_API_SOCKET, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || !S_ISSOCK(status.st_mode) || status.st_nlink != 1)
        return error_new(ERROR_FAILED, "secrets/" TASK_API_SOCKET " was replaced as it was made");
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    return chmod(path, 0666) == 0 ? NULL : error_system(errno, "cannot set the mode of secrets/" TASK_API_SOCKET);
}

Error *task_api_listen(const char *task_dir, int *fd)
{
    AUTO_CLOSE int folder = -1;
    TRY(beneath_make_folder(task_dir, "secrets", &folder));
    /* The whole path may be too long for an address. */
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" TASK_API_SOCKET, folder);
    unlinkat(folder, TASK_API_SOCKET, 0);
    AUTO_CLOSE int made = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (made < 0 || bind(made, (struct sockaddr *)&address, sizeof address) != 0 || listen(made, SOMAXCONN) != 0)
        return error_system(errno, "cannot listen on secrets/" TASK_API_SOCKET);
    TRY(open_to_all(folder));
    *fd = made;
    made = -1;
    return NULL;
}

static void serve(void *context, Exchange *exchange)
{
    Client *client = context;
    if (text_is_empty(exchange_secret(exchange))) {
        exchange_fail(exchange, 401, "the Task API needs a token, such as the task's NOMAD_TOKEN");
        return;
    }
    if (!client->config->acl.enabled)
        exchange_add_request_header(exchange, RESTRICTION_HEADER, "the request has come through a task's socket");
    client->api(client->api_context, exchange);
}

static void entered(void *context, int fd, const SocketAddress *peer, const char *refusal)
{
    (void)peer, (void)refusal;
    const AllocRunner *runner = context;
    Client *client = runner->client;
    if (!client->task_api && !client->halted) {
        log_failure(LEVEL_WARN, "client", http_listener_start_unbound(client->loop, serve, client, &client->task_api));
        if (client->task_api)
            http_listener_limit(client->task_api, HTTP_MAX_CONNECTIONS, client->config->limits.http_connections,
                                client->config->limits.http_request_ns / MILLISECOND);
    }
    if (!client->task_api) {
        close(fd);
        return;
    }
    /* Each allocation counts as one address, which is fd00::/16 and the start of its id. */
    SocketAddress address = {.v6 = {.sin6_family = AF_INET6, .sin6_addr.s6_addr = {0xfd}}};
    memcpy(address.v6.sin6_addr.s6_addr + 2, runner->stored.alloc->id.bytes, 8);
    http_listener_adopt(client->task_api, fd, &address);
}

Acceptor *task_api_accept(AllocRunner *runner, int fd)
{
    return acceptor_open(runner->client->loop, fd, entered, runner);
}
