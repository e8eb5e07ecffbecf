/* The SDK's structs as value trees. Each has a table of its members, which must grow when the struct does. */
#include "plugin/marshal.h"

#include "base/text.h"
#include "plugin/export.h"
#include "plugin/message.h"

typedef enum {
    MEMBER_NUMBER, /* a bool, an enum or a signed integer */
    MEMBER_TEXT,
    MEMBER_CHARS,
    MEMBER_TREE,
    MEMBER_TEXTS,
    MEMBER_STRUCTS,
} MemberKind;

typedef struct {
    const char *name;
    MemberKind kind;
    size_t offset, size;
    const Layout *layout;
} Member;

struct Layout {
    size_t size;
    const Member *members; /* ends with a zeroed one */
};

/* clang-format off */
#define MEMBER(Struct, name, KIND, ...)                                                                                \
    {#name, MEMBER_##KIND, offsetof(Struct, name), .size = sizeof(__typeof__(((Struct *)0)->name)), __VA_ARGS__}
#define LAYOUT(Struct, ...) {sizeof(Struct), (const Member[]){__VA_ARGS__, {0}}}
#define ENDS_WITH(Struct, name)                                                                                        \
    _Static_assert(sizeof(Struct) - offsetof(Struct, name) - sizeof(__typeof__(((Struct *)0)->name)) < _Alignof(Struct), \
                   #Struct " has a new member, which needs a row in its layout")

static const Layout port_layout = LAYOUT(OrchPort,
    MEMBER(OrchPort, label, TEXT), MEMBER(OrchPort, host_address, TEXT),
    MEMBER(OrchPort, host_port, NUMBER), MEMBER(OrchPort, task_port, NUMBER), MEMBER(OrchPort, of_task, NUMBER));
ENDS_WITH(OrchPort, of_task);

static const Layout mount_layout = LAYOUT(OrchMount,
    MEMBER(OrchMount, host_path, TEXT), MEMBER(OrchMount, task_path, TEXT),
    MEMBER(OrchMount, read_only, NUMBER), MEMBER(OrchMount, propagation, TEXT));
ENDS_WITH(OrchMount, propagation);

const Layout task_layout = LAYOUT(OrchTask,
    MEMBER(OrchTask, run_id, TEXT), MEMBER(OrchTask, name, TEXT), MEMBER(OrchTask, alloc_id, TEXT),
    MEMBER(OrchTask, group_name, TEXT), MEMBER(OrchTask, job_id, TEXT), MEMBER(OrchTask, job_name, TEXT),
    MEMBER(OrchTask, job_namespace, TEXT), MEMBER(OrchTask, node_id, TEXT),
    MEMBER(OrchTask, config, TREE), MEMBER(OrchTask, env, TEXTS), MEMBER(OrchTask, user, TEXT),
    MEMBER(OrchTask, task_dir, TEXT), MEMBER(OrchTask, alloc_dir, TEXT),
    MEMBER(OrchTask, stdout_path, TEXT), MEMBER(OrchTask, stderr_path, TEXT),
    MEMBER(OrchTask, log_files, NUMBER), MEMBER(OrchTask, log_file_bytes, NUMBER),
    MEMBER(OrchTask, cpu_mhz, NUMBER), MEMBER(OrchTask, node_cpu_mhz, NUMBER), MEMBER(OrchTask, cpu_set, TEXT),
    MEMBER(OrchTask, memory_mb, NUMBER), MEMBER(OrchTask, memory_max_mb, NUMBER), MEMBER(OrchTask, devices, TREE),
    MEMBER(OrchTask, ports, STRUCTS, .layout = &port_layout), MEMBER(OrchTask, mounts, STRUCTS, .layout = &mount_layout),
    MEMBER(OrchTask, network_namespace, TEXT), MEMBER(OrchTask, hostname, TEXT), MEMBER(OrchTask, resolv_conf, TEXT));
ENDS_WITH(OrchTask, resolv_conf);

/* Its descriptors travel beside the message. */
const Layout command_layout = LAYOUT(OrchCommand,
    MEMBER(OrchCommand, argv, TEXTS), MEMBER(OrchCommand, terminal, NUMBER));
ENDS_WITH(OrchCommand, resize_fd);

const Layout run_status_layout = LAYOUT(OrchRunStatus,
    MEMBER(OrchRunStatus, state, NUMBER), MEMBER(OrchRunStatus, pid, NUMBER), MEMBER(OrchRunStatus, exit_code, NUMBER),
    MEMBER(OrchRunStatus, signal, NUMBER), MEMBER(OrchRunStatus, out_of_memory, NUMBER),
    MEMBER(OrchRunStatus, exited_unix_ns, NUMBER), MEMBER(OrchRunStatus, message, CHARS),
    MEMBER(OrchRunStatus, address, CHARS));
ENDS_WITH(OrchRunStatus, address);

const Layout usage_layout = LAYOUT(OrchUsage,
    MEMBER(OrchUsage, cpu_user_ns, NUMBER), MEMBER(OrchUsage, cpu_system_ns, NUMBER),
    MEMBER(OrchUsage, cpu_throttled_ns, NUMBER), MEMBER(OrchUsage, cpu_throttled_periods, NUMBER),
    MEMBER(OrchUsage, memory_rss_bytes, NUMBER), MEMBER(OrchUsage, memory_cache_bytes, NUMBER),
    MEMBER(OrchUsage, memory_swap_bytes, NUMBER), MEMBER(OrchUsage, memory_usage_bytes, NUMBER),
    MEMBER(OrchUsage, memory_peak_bytes, NUMBER));
ENDS_WITH(OrchUsage, memory_peak_bytes);

/* Only what it says of itself. */
const Layout driver_layout = LAYOUT(OrchDriver,
    MEMBER(OrchDriver, filesystem, NUMBER), MEMBER(OrchDriver, mounts_volumes, NUMBER),
    MEMBER(OrchDriver, joins_network_namespace, NUMBER), MEMBER(OrchDriver, supervised, NUMBER),
    MEMBER(OrchDriver, confined, NUMBER));
ENDS_WITH(OrchDriver, confined);

static const Layout fact_layout = LAYOUT(Fact,
    MEMBER(Fact, kind, NUMBER), MEMBER(Fact, name, TEXT), MEMBER(Fact, text, TEXT), MEMBER(Fact, amount, NUMBER),
    MEMBER(Fact, device, TEXT), MEMBER(Fact, mac, TEXT), MEMBER(Fact, origin, NUMBER), MEMBER(Fact, source, TEXT));
ENDS_WITH(Fact, source);
/* clang-format on */

void blocks_free(Blocks *blocks)
{
    VEC_EACH (block, blocks)
        free(block);
    vec_free(blocks);
}

static void *keep(Blocks *blocks, void *block)
{
    vec_push(blocks, block);
    return block;
}

static Value *marshal_member(const Member *member, const void *at)
{
    if (member->kind == MEMBER_NUMBER)
        return value_int(member->size == sizeof(bool)      ? *(const bool *)at
                         : member->size == sizeof(int32_t) ? *(const int32_t *)at
                                                           : *(const int64_t *)at);
    if (member->kind == MEMBER_CHARS)
        return value_string(at);
    const void *pointer = *(const void *const *)at;
    if (!pointer)
        return NULL;
    if (member->kind == MEMBER_TEXT || member->kind == MEMBER_TREE)
        return member->kind == MEMBER_TEXT ? value_string(pointer) : value_import(pointer);
    Value *list = value_new(VALUE_LIST);
    for (const void *const *item = pointer; *item; item++)
        value_append(list, member->layout ? marshal(member->layout, *item) : value_string(*item));
    return list;
}

Value *marshal(const Layout *layout, const void *from)
{
    Value *map = value_new(VALUE_MAP);
    for (const Member *member = layout->members; member->name; member++) {
        Value *value = marshal_member(member, (const char *)from + member->offset);
        if (value)
            value_set(map, member->name, value);
    }
    return map;
}

static const void *unmarshal_array(const Member *member, const Value *list, Blocks *blocks)
{
    const void **items = keep(blocks, xcalloc(list->list.count + 1, sizeof *items)), **next = items;
    VEC_EACH (item, &list->list) {
        if (member->layout) {
            void *inner = keep(blocks, xcalloc(1, member->layout->size));
            unmarshal(member->layout, item, inner, blocks);
            *next++ = inner;
        } else if (value_kind(item) == VALUE_STRING) {
            *next++ = item->string;
        }
    }
    return items;
}

static void unmarshal_members(const Layout *layout, const Value *value, void *to, Blocks *blocks)
{
    for (const Member *member = layout->members; member->name; member++) {
        void *at = (char *)to + member->offset;
        int64_t number = message_int(value, member->name);
        const char *text = message_text(value, member->name);
        if (member->kind == MEMBER_NUMBER && member->size == sizeof(bool))
            *(bool *)at = number != 0;
        else if (member->kind == MEMBER_NUMBER && member->size == sizeof(int32_t))
            *(int32_t *)at = (int32_t)number;
        else if (member->kind == MEMBER_NUMBER)
            *(int64_t *)at = number;
        else if (member->kind == MEMBER_CHARS)
            snprintf(at, member->size, "%s", text_or_empty(text));
        else if (member->kind == MEMBER_TEXT)
            *(const char **)at = text;
        else if (member->kind == MEMBER_TREE)
            *(const OrchValue **)at = keep(blocks, value_export(value_get(value, member->name)));
        else
            *(const void **)at = unmarshal_array(member, message_list(value, member->name), blocks);
    }
}

void unmarshal(const Layout *layout, const Value *value, void *to, Blocks *blocks)
{
    *(size_t *)to = layout->size;
    unmarshal_members(layout, value, to, blocks);
}

Value *marshal_facts(const Facts *facts)
{
    Value *map = value_new(VALUE_MAP), *list = value_new(VALUE_LIST), *cores = value_new(VALUE_LIST),
          *warnings = value_new(VALUE_LIST);
    VEC_EACH (fact, &facts->list)
        value_append(list, marshal(&fact_layout, &fact));
    VEC_EACH (core, &facts->cores)
        value_append(cores, value_int(core));
    VEC_EACH (warning, &facts->warnings)
        value_append(warnings, value_string(warning));
    value_set(map, "list", list);
    value_set(map, "cores", cores);
    value_set(map, "warnings", warnings);
    return map;
}

void replay_facts(const Value *value, OrchFacts *to)
{
    VEC_EACH (item, &message_list(value, "list")->list) {
        AUTO_BLOCKS Blocks blocks = {0};
        Fact fact = {0};
        unmarshal_members(&fact_layout, item, &fact, &blocks);
        if (fact.kind == FACT_ATTRIBUTE)
            to->attribute(to, fact.name, fact.text, fact.origin, fact.source);
        else if (fact.kind == FACT_RESOURCE)
            to->resource(to, fact.name, fact.amount, fact.origin, fact.source);
        else
            to->address(to, &(OrchAddress){sizeof(OrchAddress), fact.name, fact.device, fact.text, fact.mac,
                                           fact.amount, fact.origin, fact.source});
    }
    VEC_EACH (core, &message_list(value, "cores")->list)
        to->core(to, value_kind(core) == VALUE_INT ? (int32_t)core->integer : -1);
    VEC_EACH (warning, &message_list(value, "warnings")->list)
        to->warn(to, value_kind(warning) == VALUE_STRING ? warning->string : NULL);
}
