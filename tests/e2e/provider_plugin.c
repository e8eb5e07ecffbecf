/* A network and artifact plugin for tests. It offers the mode "traced/lan", fetches "traced://" and some of what the
 * bundled plugin would, and notes each call in the file TRACE. A macro gives it a fault. */
#include <orch/artifact.h>
#include <orch/network.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef MODE
#define MODE "traced/lan"
#endif
#ifndef ADDRESS
#define ADDRESS "192.0.2.7"
#endif

static bool probe(void *self, OrchCall *call, OrchModes *modes)
{
    (void)self;
    if (access(TRACE ".sick", F_OK) == 0)
        return orch_fail(call, ORCH_UNAVAILABLE, "the switch is down");
    modes->offer(modes, MODE);
    return true;
}

static bool note(const char *verb, const OrchAttachment *attachment)
{
    FILE *trace = fopen(TRACE, "ae");
    fprintf(trace, "%s %s %s %s", verb, attachment->id, attachment->mode ? attachment->mode : "-",
            attachment->namespace_path ? "namespace" : "-");
    for (const OrchPortMapping *const *port = attachment->ports; *port; port++)
        fprintf(trace, " %d>%d", (*port)->host_port, (*port)->to_port);
    ORCH_EACH (arg, attachment->args)
        fprintf(trace, " %s=%s", arg->key, arg->string);
    fprintf(trace, "\n");
    return fclose(trace) == 0;
}

static bool attach(void *self, OrchCall *call, const OrchAttachment *attachment, OrchAttached *attached)
{
    (void)self, (void)call;
    snprintf(attached->address, sizeof attached->address, ADDRESS);
    return note("attach", attachment);
}

static bool detach(void *self, OrchCall *call, const OrchAttachment *attachment)
{
    (void)self, (void)call;
    return note("detach", attachment);
}

/* It trusts the destination and passes over options, which `plugin check` must find. It crashes once if told to. */
static bool fetch(void *self, OrchCall *call, const OrchFetch *request)
{
    (void)self;
    if (unlink(TRACE ".crash") == 0)
        raise(SIGKILL);
    char path[4096];
    int length = snprintf(path, sizeof path, "%s/%s", request->root, request->destination);
    mkdir(path, 0755);
    snprintf(path + length, sizeof path - (size_t)length, "/traced");
    FILE *file = fopen(path, "we");
    if (!file)
        return orch_fail(call, ORCH_FAILED, "cannot write %s", path);
    fprintf(file, "%s", request->source);
    ORCH_EACH (option, request->options)
        fprintf(file, " %s=%s", option->key, option->string);
    return fclose(file) == 0;
}

static const void *find_interface(const char *id)
{
    static const char *const prefixes[] = {"traced://", "http::special/", "git::", NULL};
    static const OrchArtifact artifact = {sizeof artifact, prefixes, fetch};
    static const OrchNetwork network = {sizeof network, probe, attach, detach};
    if (strcmp(id, ORCH_ARTIFACT) == 0)
        return &artifact;
    return strcmp(id, ORCH_NETWORK) == 0 ? &network : NULL;
}

const OrchPlugin orch_plugin = {ORCH_PLUGIN_HEAD, .name = NAME, .version = "1", .interface = find_interface};
