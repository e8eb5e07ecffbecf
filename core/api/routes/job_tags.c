/* Routes that name a version of a job, so that it is kept. */
#include "api/routes/jobs.h"

#define SEPARATOR "/versions/"

enum {
    LONGEST_NAME = 128,
    LONGEST_DESCRIPTION = 1000,
};

typedef struct {
    Record record;
    int64_t version;
    bool latest;
    char *description;
} TagBody;

/* clang-format off */
static const Type tag_body_type = TYPE(TagBody,
    FIELD(TagBody, version, INT, 0, "Version", .flags = FIELD_OPTIONAL),
    FIELD(TagBody, latest, BOOL, 0, "Latest"),
    FIELD(TagBody, description, STRING, 0, "Description"));
/* clang-format on */

/* The argument is JOB/versions/NAME. */
static TagVersion *command_from_path(const Request *request)
{
    const char *separator = strstr(request->argument, SEPARATOR);
    assert(separator);
    for (const char *later; (later = strstr(separator + 1, SEPARATOR));)
        separator = later;
    TagVersion *command = record_new(&tag_version_type);
    command->namespace_name = xstrdup(request->namespace_name);
    command->job_id = xmemdup(request->argument, (size_t)(separator - request->argument));
    command->tag = record_new(&version_tag_type);
    command->tag->name = xstrdup(separator + strlen(SEPARATOR));
    return command;
}

static Error *check_tag(const VersionTag *tag)
{
    if (!*tag->name || strlen(tag->name) > LONGEST_NAME || !utf8_is_valid(tag->name, strlen(tag->name)))
        return error_new(ERROR_INVALID, "a tag's name must have from 1 to %d bytes of UTF-8", LONGEST_NAME);
    if (strlen(text_or_empty(tag->description)) > LONGEST_DESCRIPTION)
        return error_new(ERROR_INVALID, "Description: it may have at most %d bytes", LONGEST_DESCRIPTION);
    return NULL;
}

static Error *reply_tagged(Request *request, Outcome *outcome)
{
    TRY(TAKE(outcome->refusal));
    json_begin_object(&request->json);
    record_write_members(&request->json, &version_tag_type, outcome->row);
    json_put_int(&request->json, "Index", outcome->index);
    json_end_object(&request->json);
    return request_reply_json(request);
}

static Error *apply_tag(Request *request)
{
    JobEntry *entry;
    AUTO_RECORD TagBody *body = NULL;
    AUTO_RECORD TagVersion *command = command_from_path(request);
    TRY(request_record(request, &tag_body_type, &body));
    TRY(state_need_job(request->state, command->namespace_name, command->job_id, &entry));
    command->version = body->latest || record_is_unset(body, version) ? job_entry_job(entry)->version : body->version;
    command->tag->description = xstrdup(body->description);
    TRY(check_tag(command->tag));
    return request_submit(request, command, reply_tagged);
}

static Error *unset_tag(Request *request)
{
    AUTO_RECORD TagVersion *command = command_from_path(request);
    command->remove = true;
    return request_submit(request, command, reply_tagged);
}

const Route job_tag_routes[] = {
    {"PUT", "/v1/job/*/versions/*/tag", ON_SERVER, "submit-job|tag-job-version", ABOUT_NAMESPACE, apply_tag},
    {"DELETE", "/v1/job/*/versions/*/tag", ON_SERVER, "submit-job|tag-job-version", ABOUT_NAMESPACE, unset_tag},
    {0},
};
