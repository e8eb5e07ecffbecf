/* What tasks use, as the API reports it. */
#include "client/usage.h"

typedef struct {
    const char *key, *measured_as;
    size_t offset;
} UsageField;

static const UsageField memory_figures[] = {
    {"RSS", "RSS", offsetof(OrchUsage, memory_rss_bytes)},
    {"Cache", "Cache", offsetof(OrchUsage, memory_cache_bytes)},
    {"Swap", "Swap", offsetof(OrchUsage, memory_swap_bytes)},
    {"Usage", "Usage", offsetof(OrchUsage, memory_usage_bytes)},
    {"MaxUsage", "Max Usage", offsetof(OrchUsage, memory_peak_bytes)},
    {0},
};

static const UsageField throttling_figures[] = {
    {"ThrottledPeriods", "Throttled Periods", offsetof(OrchUsage, cpu_throttled_periods)},
    {"ThrottledTime", "Throttled Time", offsetof(OrchUsage, cpu_throttled_ns)},
    {0},
};

void usages_add(TaskUsages *usages, TaskRunner *task, const OrchUsage *totals, int64_t now_ns)
{
    if (!id_equal(task->sampled_run, task->progress->run_id)) {
        task->sampled_run = task->progress->run_id;
        task->sampled_ns = task->progress->state->started_ns;
        task->sampled_user_ns = task->sampled_system_ns = 0;
    }
    double elapsed_ns = (double)MAX(now_ns - task->sampled_ns, 100 * MILLISECOND);
    TaskUsage usage = {
        .task = xstrdup(task->progress->name),
        .run = task->progress->run_id,
        .totals = *totals,
        .user_percent = 100 * (double)MAX(totals->cpu_user_ns - task->sampled_user_ns, 0) / elapsed_ns,
        .system_percent = 100 * (double)MAX(totals->cpu_system_ns - task->sampled_system_ns, 0) / elapsed_ns,
        .time_ns = now_ns,
    };
    usage.mhz = (usage.user_percent + usage.system_percent) / 100 * (double)node_core_mhz(task->owner->client->node);
    vec_push(usages, usage);
    /* The kernel counts in ticks, which a shorter span would turn into noise. */
    if (now_ns - task->sampled_ns >= SECOND) {
        task->sampled_ns = now_ns;
        task->sampled_user_ns = totals->cpu_user_ns;
        task->sampled_system_ns = totals->cpu_system_ns;
    }
}

/* Writes each figure's sum, and then "Measured", which has those that any task has after the ones given. */
static void write_figures(JsonWriter *json, const UsageField *figures, const TaskUsage *usages, size_t count,
                          Strings *measured)
{
    for (const UsageField *figure = figures; figure->key; figure++) {
        int64_t sum = 0;
        for (size_t i = 0; i < count; i++) {
            int64_t amount;
            memcpy(&amount, (const char *)&usages[i].totals + figure->offset, sizeof amount);
            sum = saturating_add(sum, MAX(amount, 0));
            if (amount >= 0 && !strings_contain(measured, figure->measured_as))
                strings_add(measured, figure->measured_as);
        }
        json_put_int(json, figure->key, sum);
    }
    json_put_array(json, "Measured");
    VEC_EACH (name, measured)
        json_write_string(json, name);
    json_end_array(json);
}

static void write_sum(JsonWriter *json, const TaskUsage *usages, size_t count)
{
    TaskUsage sum = {0};
    for (size_t i = 0; i < count; i++) {
        sum.user_percent += usages[i].user_percent;
        sum.system_percent += usages[i].system_percent;
        sum.mhz += usages[i].mhz;
        sum.time_ns = MAX(sum.time_ns, usages[i].time_ns);
    }
    AUTO_STRINGS Strings memory = {0}, cpu = strings_split(count ? "System Mode,User Mode,Percent" : "", ',');
    json_put_int(json, "Timestamp", sum.time_ns);
    json_put_object(json, "ResourceUsage");
    json_put_object(json, "MemoryStats");
    write_figures(json, memory_figures, usages, count, &memory);
    json_end_object(json);
    json_put_object(json, "CpuStats");
    json_put_float(json, "UserMode", sum.user_percent);
    json_put_float(json, "SystemMode", sum.system_percent);
    json_put_float(json, "Percent", sum.user_percent + sum.system_percent);
    json_put_float(json, "TotalTicks", sum.mhz);
    write_figures(json, throttling_figures, usages, count, &cpu);
    json_end_object(json);
    json_end_object(json);
}

void usages_write_json(JsonWriter *json, const TaskUsages *usages)
{
    json_begin_object(json);
    write_sum(json, usages->items, usages->count);
    json_put_object(json, "Tasks");
    VEC_EACH (usage, usages) {
        json_put_object(json, usage.task);
        write_sum(json, &usage, 1);
        json_end_object(json);
    }
    json_end_object(json);
    json_end_object(json);
}

void usages_free(TaskUsages *usages)
{
    VEC_EACH (usage, usages)
        free(usage.task);
    vec_free(usages);
}
