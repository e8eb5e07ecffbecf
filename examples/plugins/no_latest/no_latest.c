/* An admission plugin that refuses images tagged `latest`, so that what a job runs changes only when the job does.
 * An image with no tag counts as `latest`, and one with a digest is always accepted.
 *
 *     plugin "no_latest" { required = true  config { warn_only = false } }
 */
#include <orch/admission.h>

static const OrchField *const settings_schema[] = {
    ORCH_FIELD("warn_only", ORCH_FIELD_BOOL, .fallback = "false", .help = "Admit such jobs, with a warning."),
    NULL,
};

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
    (void)host;
    (void)call;
    *self = (void *)settings;
    return true;
}

/* What is wrong with an image, or NULL. */
static const char *fault_of(const char *image)
{
    const char *tag = NULL;
    bool is_open = false; /* The tag, or the lack of one, depends on a reference. */
    for (const char *at = image; *at; at++) {
        if (strncmp(at, "@sha256:", 8) == 0 || strncmp(at, "@sha512:", 8) == 0)
            return NULL;
        if (at[0] == '$' && at[1] == '{' && strchr(at, '}')) {
            at = strchr(at, '}');
            is_open = true;
        } else if (*at == ':' || *at == '/') {
            tag = *at == ':' ? at + 1 : NULL; /* A colon before a slash is that of a registry's port. */
            is_open = false;
        }
    }
    if (is_open)
        return "gets its tag on the node, where it could be \"latest\"";
    if (!tag || !*tag)
        return "has no tag, which means \"latest\"";
    return strcmp(tag, "latest") == 0 ? "is tagged \"latest\"" : NULL;
}

static bool review(void *settings, OrchCall *call, const OrchSubmission *submission, OrchFindings *findings)
{
    (void)call;
    ORCH_EACH (group, orch_get(submission->job, "TaskGroups")) {
        ORCH_EACH (task, orch_get(group, "Tasks")) {
            const OrchValue *given = orch_get(orch_get(task, "Config"), "image");
            if (!given || given->type == ORCH_NULL)
                continue;
            /* A driver takes a number or a boolean for a name, and that has no tag. */
            const char *image = given->string ? given->string : "(no string)", *fault = fault_of(image);
            if (!fault)
                continue;
            (orch_get_bool(settings, "warn_only") ? orch_warn_of_job : orch_refuse_job)(
                findings, "group \"%s\", task \"%s\": the image \"%s\" %s; name a version or a digest",
                orch_get_string(group, "Name"), orch_get_string(task, "Name"), image, fault);
        }
    }
    return true;
}

static const void *find_interface(const char *id)
{
    static const OrchAdmission admission = {.size = sizeof admission, .review = review};
    return strcmp(id, ORCH_ADMISSION) == 0 ? &admission : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "no_latest",
    .version = "1.0.0",
    .summary = "Refuses images that are tagged latest.",
    .settings = settings_schema,
    .create = create,
    .interface = find_interface,
};
