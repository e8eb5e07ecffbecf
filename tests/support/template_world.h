/* A small world for templates: one variable, some keys, and a service with instances of each status. */
#pragma once

#include "lang/template/template.h"

static inline const char *sample_env(void *context, const char *name)
{
    (void)context;
    return text_equal(name, "NOMAD_TASK_NAME") ? "t" : NULL;
}

static inline Error *sample_file(void *context, const char *path, Buf *content)
{
    (void)context;
    if (!text_equal(path, "local/here"))
        return error_new(text_after(path, "..") ? ERROR_DENIED : ERROR_NOT_FOUND, "cannot open %s", path);
    buf_add_text(content, "content");
    return NULL;
}

static inline const Answer *sample_answer(void *context, QueryKind kind, const char *subject)
{
    (void)context;
    static const struct {
        QueryKind kind;
        const char *subject;
        Answer answer;
    } known[] = {
        {QUERY_VARIABLE,
         "nomad/jobs/j",
         {.json = "{\"Namespace\":\"default\",\"Path\":\"nomad/jobs/j\",\"ModifyTime\":1700000000000000000,"
                  "\"Items\":{\"a\":\"1\",\"b\":\"two\"}}"}},
        {QUERY_VARIABLE, "denied", {.json = "null", .reason = "which is not its own"}},
        {QUERY_VARIABLES, "nomad/jobs", {.json = "[{\"Namespace\":\"default\",\"Path\":\"nomad/jobs/j\"}]"}},
        {QUERY_KEY, "app/port", {.json = "\"80\""}},
        {QUERY_KEY, "sealed", {.reason = "the key is lost"}},
        {QUERY_KEYS, "app", {.json = "{\"db/host\":\"h\",\"db/user\":\"u\",\"port\":\"80\"}"}},
        {QUERY_SERVICE,
         "web",
         {.json = "[{\"ID\":\"a\",\"Port\":1,\"Status\":\"passing\",\"Tags\":[\"v1.2\"],\"Datacenter\":\"dc1\","
                  "\"ServiceMeta\":{\"rank\":\"7\"}},"
                  "{\"ID\":\"b\",\"Port\":2,\"Status\":\"passing\",\"Tags\":[\"x\"],\"Datacenter\":\"dc2\"},"
                  "{\"ID\":\"c\",\"Port\":3,\"Status\":\"critical\",\"Tags\":[\"x\"],\"Datacenter\":\"dc1\"}]"}},
        {QUERY_SERVICES, "", {.json = "{\"web\":[\"v1.2\",\"x\"]}"}},
    };
    static const Answer absent = {.json = "null"}, empty = {.json = "[]"};
    for (size_t at = 0; at < COUNT_OF(known); at++)
        if (known[at].kind == kind && text_equal(known[at].subject, subject))
            return &known[at].answer;
    return text_equal(subject, "late") ? NULL : kind == QUERY_VARIABLE || kind == QUERY_KEY ? &absent : &empty;
}

static inline void sample_random(void *out, size_t size)
{
    memset(out, 7, size);
}

/* May be NULL. */
static AnswerCache *sample_cache;

static inline Error *sample_render(const Template *block, const char *text, size_t size, Rendering *rendering)
{
    TemplateWorld world = {NULL,
                           sample_env,
                           sample_file,
                           sample_answer,
                           sample_random,
                           .now_ns = 1700000000 * SECOND,
                           .cache = sample_cache};
    return template_render(block, text, size, &world, rendering);
}
