/* Shorthands, inherited blocks, and the few defaults that are filled in when a file is read. */
#include "lang/jobspec/blocks.h"

#include "lang/hcl/convert.h"
#include "model/record/record_json.h"

static JobDecoder *job_decoder(HclDecoder *decoder)
{
    return CONTAINER_OF(decoder, JobDecoder, decoder);
}

/* Decodes blocks that belong to no field of the present record, appending them to a list. */
static void decode_into(HclDecoder *decoder, void *list, const Type *type, HclScoped item, bool labelled)
{
    AUTO_VEC HclItems blocks = hcl_blocks(decoder->hcl, item, labelled);
    VEC_EACH (block, &blocks)
        vec_push((Records *)list, hcl_decode(decoder, type, block));
}

static void read_heritage(HclDecoder *decoder, Heritage *heritage, HclScoped item)
{
    if (text_equal(item.item->name, "secret")) {
        decode_into(decoder, &heritage->secrets, &secret_type, item, true);
        return;
    }
    AUTO_VEC HclItems blocks = hcl_blocks(decoder->hcl, item, false);
    VEC_EACH (block, &blocks) {
        if (heritage->vault)
            hcl_error(decoder->hcl, block.item->span, "\"vault\" may be given only once here");
        else
            heritage->vault = hcl_decode(decoder, &vault_type, block);
    }
}

static size_t written_size(const void *record)
{
    AUTO_FREE char *json = record ? record_to_json(record, false) : NULL;
    return strlen(text_or_empty(json));
}

/* The tasks share the records, but each counts in full, as it will once the job is sent. */
static void hand_down(Hcl *hcl, const Heritage *heritage, const Group *group)
{
    size_t size = written_size(heritage->vault);
    VEC_EACH (secret, &heritage->secrets)
        size += hcl->stopped ? 0 : written_size(secret);
    VEC_EACH (task, &group->tasks) {
        if (!hcl_spend_memory(hcl, size))
            return;
        if (!task->vault)
            task->vault = record_ref(heritage->vault);

        VEC_EACH (secret, &heritage->secrets)
            vec_push(&task->secrets, record_ref(secret));
    }
}

static void heritage_clear(Heritage *heritage)
{
    record_replace(&heritage->vault, NULL);
    records_free(&heritage->secrets);
}

static void read_job_item(HclDecoder *decoder, void *record, HclScoped item)
{
    (void)record;
    JobDecoder *state = job_decoder(decoder);
    if (!text_equal(item.item->name, "task")) {
        read_heritage(decoder, &state->job, item);
        return;
    }
    AUTO_VEC VEC(Task *) tasks = {0};
    decode_into(decoder, &tasks, &task_type, item, true);
    VEC_EACH (task, &tasks) {
        Group *group = record_new_unset(&group_type);
        group->name = xstrdup(task->name);
        vec_push(&group->tasks, task);
        vec_push(&state->lone_tasks, group);
    }
}

static void finish_job(HclDecoder *decoder, void *record)
{
    Job *job = record;
    JobDecoder *state = job_decoder(decoder);
    if (!job->name)
        job->name = xstrdup(hcl_label(hcl_origin(decoder, job)->block));
    VEC_EACH (group, &job->groups)
        vec_push(&state->lone_tasks, group);
    job->groups.count = 0;
    VEC_EACH (group, &state->lone_tasks) {
        vec_push(&job->groups, group);
        if (!decoder->hcl->stopped && group->tasks.count)
            hand_down(decoder->hcl, &state->job, group);
    }
    vec_free(&state->lone_tasks);
    heritage_clear(&state->job);
}

static void read_group_item(HclDecoder *decoder, void *record, HclScoped item)
{
    (void)record;
    read_heritage(decoder, &job_decoder(decoder)->group, item);
}

static void finish_group(HclDecoder *decoder, void *record)
{
    hand_down(decoder->hcl, &job_decoder(decoder)->group, record);
    heritage_clear(&job_decoder(decoder)->group);
}

/* A task's scaling block is labelled with the resource. */
static void read_task_scaling(HclDecoder *decoder, void *record, HclScoped item)
{
    Task *task = record;
    AUTO_VEC HclItems blocks = hcl_blocks(decoder->hcl, item, true);
    VEC_EACH (block, &blocks) {
        Scaling *scaling = hcl_decode(decoder, &scaling_type, block);
        vec_push(&task->scaling, scaling);
        const char *resource = hcl_label(block.item);
        if (text_equal(resource, "cpu") || text_equal(resource, "mem"))
            text_set(&scaling->type, *resource == 'c' ? "vertical_cpu" : "vertical_mem");
        else
            hcl_error(decoder->hcl, block.item->labels.items[0]->span, "a task scales \"cpu\" or \"mem\"");
    }
}

/* The identity without a name of its own is the task's main one. */
static void finish_task(HclDecoder *decoder, void *record)
{
    (void)decoder;
    Task *task = record;
    for (size_t i = 0; i < task->identities.count && !task->identity; i++) {
        if (text_equal(text_or(task->identities.items[i]->name, "default"), "default")) {
            task->identity = task->identities.items[i];
            vec_remove(&task->identities, i);
        }
    }
}

static void finish_scaling(HclDecoder *decoder, void *record)
{
    Scaling *scaling = record;
    if (text_is_empty(scaling->type))
        text_set(&scaling->type, "horizontal");
    const HclItem *block = hcl_origin(decoder, record)->block;
    if (!block->labels.count && record_is_unset(scaling, max))
        hcl_error(decoder->hcl, block->span, "a scaling block needs \"max\"");
}

/* Of several in one block, the one that is later here counts. */
#define COMPARISONS "version", "semver", "regexp", "set_contains_any", "set_contains_all", "set_contains"
static const char *const affinity_shorthands[] = {COMPARISONS, NULL};
static const char *const constraint_shorthands[] = {COMPARISONS, OPERAND_DISTINCT_HOSTS, OPERAND_DISTINCT_PROPERTY,
                                                    "is_set",    "is_not_set",           NULL};

static size_t shorthand_rank(const char *name)
{
    size_t rank = 0;
    while (!text_equal(constraint_shorthands[rank], name))
        rank++;
    return rank;
}

/* `regexp = "x"` is short for `operator = "regexp"` and `value = "x"`. */
static void read_shorthand(HclDecoder *decoder, void *record, HclScoped item)
{
    Hcl *hcl = decoder->hcl;
    JobDecoder *state = job_decoder(decoder);
    const char *name = item.item->name;
    bool is_flag = text_equal(name, OPERAND_DISTINCT_HOSTS);
    const HclValue *value = hcl_attribute(hcl, item);
    if (value)
        value = hcl_convert(hcl, value, is_flag ? &hcl_bool_type : &hcl_string_type, item.item->value->span, name);
    if (!value || value->kind == HCL_NULL || (!is_flag && !value->size))
        return;
    if (record_type(record) == &constraint_type && (text_after(name, "is_") || text_after(name, "set_contains_"))) {
        hcl_warning(hcl, item.item->span, "this has no effect in a constraint; write operator = \"%s\"", name);
        return;
    }
    bool wins = !state->shorthand || shorthand_rank(name) > shorthand_rank(state->shorthand);
    if (state->shorthand)
        hcl_warning(hcl, item.item->span, "a block has one operator, so %s has no effect; give it a block of its own",
                    wins ? state->shorthand : name);
    if (wins) {
        state->shorthand = name;
        state->operand = is_flag ? hcl_text(hcl, value->boolean ? "true" : "false") : value;
    }
}

static void set_by_shorthand(JobDecoder *state, const void *record, const char *key, char **member, const char *text)
{
    if (!text_is_empty(*member) && !text_equal(*member, text))
        hcl_warning(state->decoder.hcl, hcl_origin(&state->decoder, record)->block->span,
                    "\"%s\" has no effect beside %s", key, state->shorthand);
    text_set(member, text);
}

static void apply_shorthand(JobDecoder *state, const void *record, char **left, char **operand, char **right)
{
    if (state->shorthand) {
        bool is_left = text_equal(state->shorthand, OPERAND_DISTINCT_PROPERTY);
        set_by_shorthand(state, record, "operator", operand, state->shorthand);
        if (hcl_spend_memory(state->decoder.hcl, state->operand->size))
            set_by_shorthand(state, record, is_left ? "attribute" : "value", is_left ? left : right,
                             state->operand->text);
    } else if (text_is_empty(*operand)) {
        text_set(operand, "=");
    }
    state->shorthand = NULL;
}

static void finish_comparison(HclDecoder *decoder, void *record)
{
    Constraint *constraint = record;
    Affinity *affinity = record;
    if (record_type(record) == &constraint_type)
        apply_shorthand(job_decoder(decoder), record, &constraint->left, &constraint->operand, &constraint->right);
    else
        apply_shorthand(job_decoder(decoder), record, &affinity->left, &affinity->operand, &affinity->right);
}

static void finish_network(HclDecoder *decoder, void *record)
{
    (void)decoder;
    Network *network = record;
    size_t kept = 0;
    VEC_EACH (port, &network->dynamic_ports) {
        if (port->value)
            vec_push(&network->static_ports, port);
        else
            network->dynamic_ports.items[kept++] = port;
    }
    network->dynamic_ports.count = kept;
}

/* Each header is a list of strings. */
static void read_header(HclDecoder *decoder, void *record, HclScoped item)
{
    static const HclValue *lists[] = {&hcl_string_list_type};
    static const HclType header_type = {.kind = HCL_MAP, .items = lists, .count = 1};
    Hcl *hcl = decoder->hcl;
    Check *check = record;
    AUTO_VEC HclItems blocks = hcl_blocks(hcl, item, false);
    VEC_EACH (block, &blocks) {
        const HclValue *header = hcl_require(hcl, hcl_free_form(hcl, block.item->value, block.scope), &header_type,
                                             block.item->span, "header");
        if (check->header)
            hcl_error(hcl, block.item->span, "\"header\" may be given only once here; put the two together");
        else if (header)
            check->header = hcl_export(hcl, header);
    }
}

static void finish_periodic(HclDecoder *decoder, void *record)
{
    Periodic *periodic = record;
    if (periodic->spec || hcl_find_item(hcl_origin(decoder, periodic)->block->value, "crons"))
        text_set(&periodic->spec_type, "cron");
}

static void default_text(char **member, const char *text)
{
    if (!*member)
        *member = xstrdup(text);
}

static void finish_template(HclDecoder *decoder, void *record)
{
    (void)decoder;
    Template *template = record;
    default_text(&template->change_mode, "restart");
    default_text(&template->perms, "0644");
    if (record_is_unset(template, splay_ns))
        record_give(template, splay_ns, 5 * SECOND);
    record_fill_defaults(template->change_script);
}

static void finish_vault(HclDecoder *decoder, void *record)
{
    (void)decoder;
    record_fill_defaults(record);
}

#define NAMES(...)                                                                                                     \
    (const char *const[])                                                                                              \
    {                                                                                                                  \
        __VA_ARGS__, NULL                                                                                              \
    }

const HclRules job_block_rules[] = {
    {&job_type, NAMES("task", "vault", "secret"), read_job_item, finish_job},
    {&group_type, NAMES("vault", "secret"), read_group_item, finish_group},
    {&task_type, NAMES("scaling"), read_task_scaling, finish_task},
    {&constraint_type, constraint_shorthands, read_shorthand, finish_comparison},
    {&affinity_type, affinity_shorthands, read_shorthand, finish_comparison},
    {&check_type, NAMES("header"), read_header, NULL},
    {.type = &scaling_type, .finish = finish_scaling},
    {.type = &network_type, .finish = finish_network},
    {.type = &periodic_type, .finish = finish_periodic},
    {.type = &template_type, .finish = finish_template},
    {.type = &vault_type, .finish = finish_vault},
    {0},
};
