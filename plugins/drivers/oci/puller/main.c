/* orch-oci-puller gets one image into the store. The plugin runs it: see ../request.h. */
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "drivers/oci/puller/http.h"
#include "drivers/oci/puller/sources.h"
#include "orch/util/text.h"
#include "orch/util/wait.h"

enum {
    KEEP_ALIVE_SECONDS = 10,
};

static void report(OrchCall *call, const char *message)
{
    (void)call;
    dprintf(STDOUT_FILENO, "%s\n", message ?: "");
}

/* A report renews the deadline of the task's start. The pull has a time limit of its own. */
static void *keep_reporting(void *unused)
{
    for (;;) {
        sleep(KEEP_ALIVE_SECONDS);
        report(NULL, NULL);
    }
    return unused;
}

static bool run(OrchLocalCall *local)
{
    OrchCall *call = &local->call;
    json_auto_t *json = isatty(STDIN_FILENO) ? NULL : json_loadf(stdin, 0, NULL);
    PullRequest request;
    Reference reference;
    struct utsname node;
    if (json_unpack(json, PULL_REQUEST_FORMAT, PULL_REQUEST_MEMBERS(&, request)) != 0 || uname(&node) != 0)
        return orch_fail(call, ORCH_INVALID,
                         "orch-oci-puller gets an image for a task. The agent starts it; it has no use by hand.");
    if (!reference_parse(call, request.image, &reference))
        return false;
    if (*request.archive)
        return archive_load(call, &request, &reference, node.machine);
    char first_failure[ORCH_MESSAGE_MAX] = "";
    for (size_t i = 0; i < json_array_size(request.endpoints); i++) {
        ORCH_AUTO_FREE char *notice = orch_format("Trying again, since %s", local->message);
        if (i == 1)
            memcpy(first_failure, local->message, sizeof first_failure);
        if (i > 0)
            report(call, notice);
        if (registry_pull(call, &request, json_array_get(request.endpoints, i), &reference, node.machine))
            return true;
    }
    /* Where only the mirror is in reach, its answer is the one that tells what is wrong. */
    if (*first_failure && strcmp(first_failure, local->message) != 0)
        return orch_fail(call, local->code, "%s; before that, %s", local->message, first_failure);
    return false;
}

int main(void)
{
    umask(0); /* The store's own folders keep others out. */
    signal(SIGPIPE, SIG_IGN);
    curl_global_init(CURL_GLOBAL_DEFAULT);
    OrchLocalCall local = orch_local_call(-1);
    local.call.progress = report;
    pthread_t reporter;
    if (pthread_create(&reporter, NULL, keep_reporting, NULL) == 0)
        pthread_detach(reporter);
    bool succeeded = run(&local);
    http_end_thread();
    if (!succeeded)
        fprintf(stderr, "%s\n", local.message);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
