/* From the bytes of a job file to a job, and from a job's problems back to their places in the file. */
#include "lang/jobspec/jobspec.h"

#include <strings.h>

#include "lang/hcl/variables.h"
#include "lang/jobspec/blocks.h"

static const HclItem *find_in_any_case(const HclExpr *body, const char *name)
{
    bool has_items = body->kind == EXPR_BODY || body->kind == EXPR_OBJECT;
    for (size_t i = 0; name && has_items && i < body->body.count; i++)
        if (strcasecmp(text_or_empty(body->body.items[i].name), name) == 0)
            return &body->body.items[i];
    return NULL;
}

/* In HCL's JSON form the members of "job" are objects, named by the job's label. */
static bool looks_like_api_job(const HclExpr *json)
{
    const HclItem *id = find_in_any_case(json, "ID"), *groups = find_in_any_case(json, "TaskGroups");
    return (id && !hcl_may_be_block(id)) || groups;
}

static const HclExpr *unwrap_api_job(const HclExpr *json)
{
    const HclItem *wrapped = find_in_any_case(json, "Job");
    return wrapped && wrapped->value->kind == EXPR_OBJECT ? wrapped->value : json;
}

static Job *decode_api_job(HclDecoder *decoder, const HclExpr *json)
{
    const HclExpr *inner = unwrap_api_job(json);
    for (size_t i = 0; inner != json && i < json->body.count; i++)
        if (json->body.items[i].value != inner)
            hcl_warning(decoder->hcl, json->body.items[i].span, "this is outside the job, and has no effect");
    HclItem *block = HCL_NEW(decoder->hcl, HclItem);
    *block = (HclItem){.name = "Job", .span = {inner->span.start, inner->span.start + 1}, .value = inner};
    decoder->api_names = decoder->lenient = true;
    return hcl_decode(decoder, &job_type, (HclScoped){block, NULL});
}

static void add_variable_lines(Hcl *hcl, StringMap *lines, const HclSource *file)
{
    const HclExpr *body = hcl_source_is_json(file) ? hcl_parse_json(hcl, file, false) : hcl_parse_body(hcl, file);
    for (size_t i = 0; body && i < body->body.count; i++) {
        const HclValue *value = hcl_eval_constant(hcl, body->body.items[i].value);
        AUTO_BUF Buf json = {0};
        AUTO_BUF Buf line = {0};
        hcl_add_json(hcl, &json, value ? value : &hcl_null);
        for (const char *at = buf_text(&json); *at; at++) {
            if ((*at == '$' || *at == '%') && at[1] == '{')
                buf_add_char(&line, *at);
            buf_add_char(&line, *at);
        }
        string_map_set(lines, body->body.items[i].name, buf_text(&line));
    }
}

/* One file in HCL is kept as it is. Several, or JSON, become one that sets each variable once. */
static char *join_variable_files(Hcl *hcl, const HclInputs *inputs)
{
    if (inputs->file_count == 1 && !hcl_source_is_json(inputs->files[0]))
        return xstrdup(inputs->files[0]->text);
    AUTO_STRING_MAP StringMap lines = {0};
    for (size_t i = 0; i < inputs->file_count; i++)
        add_variable_lines(hcl, &lines, inputs->files[i]);
    Buf text = {0};
    VEC_EACH (line, &lines)
        buf_printf(&text, "%s = %s\n", line.key, line.value);
    return buf_take(&text);
}

static const HclScope *read_variables(Hcl *hcl, const HclExpr *body, const JobspecInput *input, Jobspec *jobspec)
{
    AUTO_VEC VEC(const HclSource *) files = {0};
    VEC_EACH (file, &input->variable_files) {
        const HclSource *source = hcl_add_source(hcl, file.name, file.bytes, file.size);
        if (source)
            vec_push(&files, source);
    }
    HclInputs inputs = {&input->environment, files.items, files.count, &input->flags, input->lenient};
    const HclScope *scope = hcl_variables(hcl, body, &inputs);
    if (hcl->error_count)
        return scope;
    jobspec->variables = join_variable_files(hcl, &inputs);
    VEC_EACH (pair, &input->environment)
        if (hcl_variable_is_from_environment(scope, pair.key))
            string_map_set(&jobspec->values, pair.key, pair.value);
    string_map_merge(&jobspec->values, &input->flags);
    return scope;
}

static Job *decode_hcl_job(HclDecoder *decoder, const HclExpr *body, const HclScope *scope)
{
    static const char *const names[] = {"job", "variable", "variables", "locals", NULL};
    Hcl *hcl = decoder->hcl;
    Job *job = NULL;
    decoder->rules = job_block_rules;
    VEC_EACH_POINTER (item, &body->body) {
        if (!hcl_require_known(hcl, item, names, "the top level of a job file") || !hcl_item_is(item, "job"))
            continue;
        AUTO_VEC HclItems blocks = hcl_blocks(hcl, (HclScoped){item, scope}, true);
        VEC_EACH (block, &blocks) {
            if (job)
                hcl_error(hcl, block.item->span, "a file holds one job; put this one in a file of its own");
            else
                job = hcl_decode(decoder, &job_type, block);
        }
    }
    if (!job && !hcl->error_count)
        hcl_error(hcl, (HclSpan){body->span.start, body->span.start}, "there is no job \"NAME\" { ... } in this file");
    return job;
}

static const HclItem *find_field_item(const HclDecoder *decoder, const HclItem *block, const Field *field)
{
    if (!field)
        return NULL;
    return find_in_any_case(block->value, decoder->api_names ? field->json : field->file);
}

/* The innermost thing on the problem's way that is in the file. A block that the record lacks is looked for in the
 * blocks around, which may have handed it down. */
static HclSpan locate(const HclDecoder *decoder, const JobProblem *problem)
{
    size_t level = problem->depth - 1;
    while (!hcl_origin(decoder, problem->records[level]))
        level--;
    const HclItem *place = hcl_origin(decoder, problem->records[level])->block;
    const HclItem *item = find_field_item(decoder, place, problem->fields[level]);
    const Field *field = problem->fields[level];
    for (size_t outer = level; !item && field && field->kind == FIELD_RECORD && outer--;) {
        const HclOrigin *origin = hcl_origin(decoder, problem->records[outer]);
        item = origin ? find_field_item(decoder, origin->block, field) : NULL;
    }
    for (; item; item = ++level < problem->depth ? find_field_item(decoder, item, problem->fields[level]) : NULL)
        place = item;
    return place->span;
}

/* Whether it may only follow from an error that has been reported. */
static bool is_consequence(const HclDecoder *decoder, const JobProblem *problem)
{
    for (size_t level = problem->depth; level--;) {
        const HclOrigin *origin = hcl_origin(decoder, problem->records[level]);
        if (!origin)
            continue;
        const Field *field = problem->fields[level];
        bool has_own_value = field && level + 1 == problem->depth && !field_is_empty(problem->records[level], field);
        return origin->has_errors && !has_own_value;
    }
    return false;
}

static void check_config(HclDecoder *decoder, const Task *task, const JobspecInput *input)
{
    const HclOrigin *origin = hcl_origin(decoder, task);
    if (origin->has_errors || decoder->hcl->stopped)
        return;
    const HclItem *config = find_in_any_case(origin->block->value, "config");
    AUTO_STRING_MAP StringMap problems = {0};
    input->check_config(input->context, task, &problems);
    VEC_EACH (problem, &problems) {
        const HclItem *key = config ? find_in_any_case(config->value, problem.key) : NULL;
        hcl_error(decoder->hcl,
                  (key      ? key
                   : config ? config
                            : origin->block)
                      ->span,
                  "the config for the driver %s: %s", task->driver, problem.value);
    }
}

static void validate(HclDecoder *decoder, Job *job, const JobspecInput *input)
{
    CLEANUP(job_problems_free) JobProblems problems = {0};
    job_canonicalize(job);
    job_find_problems(job, input->limits, &problems);
    if (input->find_more_problems)
        input->find_more_problems(job, &problems);
    VEC_EACH (problem, &problems) {
        AUTO_FREE char *text = job_problem_text(&problem);
        if (problem.is_warning ? input->validation_warnings : !is_consequence(decoder, &problem))
            (problem.is_warning ? hcl_warning : hcl_error)(decoder->hcl, locate(decoder, &problem), "%s", text);
    }
    for (size_t i = 0; input->check_config && i < job->groups.count; i++)
        VEC_EACH (task, &job->groups.items[i]->tasks)
            check_config(decoder, task, input);
}

static Job *decode(HclDecoder *decoder, const HclSource *source, const JobspecInput *input, Jobspec *jobspec)
{
    Hcl *hcl = decoder->hcl;
    bool is_json = hcl_source_is_json(source);
    if (input->api_json && !is_json)
        return hcl_error(hcl, (HclSpan){source->base, source->base},
                         "expected a JSON object; leave out -json for a file in HCL");
    const HclExpr *body = is_json ? hcl_parse_json(hcl, source, false) : hcl_parse_body(hcl, source);
    if (!body)
        return NULL;
    jobspec->is_api_json = is_json && (input->api_json || looks_like_api_job(unwrap_api_job(body)));
    if (jobspec->is_api_json) {
        if (input->flags.count || input->variable_files.count)
            hcl_warning(hcl, (HclSpan){0}, "%s is the API's JSON, which has no variables to set", source->name);
        return decode_api_job(decoder, body);
    }
    if (is_json && !(body = hcl_parse_json(hcl, source, true)))
        return NULL;
    return decode_hcl_job(decoder, body, read_variables(hcl, body, input, jobspec));
}

Error *jobspec_read(const JobspecInput *input, Jobspec *jobspec)
{
    AUTO_HCL Hcl *hcl = hcl_new();
    hcl->folder = input->folder;
    JobDecoder state = {.decoder.hcl = hcl};
    const HclSource *source = hcl_add_source(hcl, input->file.name, input->file.bytes, input->file.size);
    AUTO_RECORD Job *job = source ? decode(&state.decoder, source, input, jobspec) : NULL;
    if (job && !hcl->error_count) {
        /* Validation fills in the defaults of the records whose places are known. */
        jobspec->job = input->limits ? record_copy(job) : record_ref(job);
        jobspec->source = xstrdup(source->text);
    }
    if (job && input->limits && !hcl->stopped)
        validate(&state.decoder, job, input);
    hash_free(&state.decoder.origins);
    hcl_list_problems(hcl, true, &jobspec->warnings);
    return hcl_failure(hcl);
}

void jobspec_free(Jobspec *jobspec)
{
    record_unref(jobspec->job);
    strings_free(&jobspec->warnings);
    free(jobspec->source);
    free(jobspec->variables);
    string_map_free(&jobspec->values);
    *jobspec = (Jobspec){0};
}
