/* What a namespace allows its jobs: a priority, time limits and node pools. */
#include <inttypes.h>

#include "model/cluster/cluster.h"

static Error *prepare_pools(NamespacePools *pools)
{
    if (pools->allowed.count && pools->denied.count)
        return error_new(ERROR_INVALID, "node_pool_config: give either allowed or denied, not both");
    if (text_is_empty(pools->default_pool))
        text_set(&pools->default_pool, DEFAULT_POOL);
    TRY_WRAP(name_validate("node pool", pools->default_pool, NULL), "node_pool_config.default");
    /* An empty list allows only the default, and the log would not tell it from none. */
    if (!record_is_unset(pools, allowed) && !pools->allowed.count && !pools->denied.count)
        strings_add(&pools->allowed, pools->default_pool);
    return NULL;
}

Error *namespace_prepare_limits(Namespace *row)
{
    if (row->max_priority < 0 || row->default_run_duration_ns < 0 || row->max_run_duration_ns < 0)
        return error_new(ERROR_INVALID, "max_priority, default_run_duration and max_run_duration cannot be negative");
    if (row->max_run_duration_ns && row->default_run_duration_ns > row->max_run_duration_ns)
        return error_new(ERROR_INVALID, "default_run_duration: %s is longer than max_run_duration, %s",
                         duration_format(row->default_run_duration_ns).text,
                         duration_format(row->max_run_duration_ns).text);
    if (!row->pools)
        return NULL;
    TRY(prepare_pools(row->pools));
    if (text_equal(row->pools->default_pool, DEFAULT_POOL) && !row->pools->allowed.count && !row->pools->denied.count)
        record_replace(&row->pools, NULL);
    return NULL;
}

const char *namespace_default_pool(const Namespace *row)
{
    return row && row->pools ? row->pools->default_pool : DEFAULT_POOL;
}

void namespace_fill_job(const Namespace *row, Job *job)
{
    int64_t limit_ns = row && job_is_batch(job) ? row->default_run_duration_ns ?: row->max_run_duration_ns : 0;
    for (size_t at = 0; limit_ns && at < job->groups.count; at++) {
        if (job->groups.items[at]->max_run_duration_ns)
            continue;
        record_replace(&job->groups.items[at], record_clone(job->groups.items[at]));
        job->groups.items[at]->max_run_duration_ns = limit_ns;
    }
}

static bool any_matches(const Strings *patterns, const char *name)
{
    VEC_EACH (pattern, patterns)
        if (text_matches_glob(name, pattern))
            return true;
    return false;
}

bool namespace_allows_pool(const Namespace *row, const char *name)
{
    const NamespacePools *pools = row ? row->pools : NULL;
    if (!pools || text_equal(name, pools->default_pool))
        return true;
    if (pools->allowed.count)
        return any_matches(&pools->allowed, name);
    /* A job for every pool would reach those that are denied. */
    return !any_matches(&pools->denied, name) && !(pools->denied.count && text_equal(name, EVERY_POOL));
}

Error *namespace_check_limits(const Namespace *row, const Job *job)
{
    if (!row)
        return NULL;
    if (row->max_priority && job->priority > row->max_priority)
        return error_new(ERROR_INVALID, "priority: namespace \"%s\" allows at most %" PRId64 ", not %" PRId64,
                         row->name, row->max_priority, job->priority);
    if (!namespace_allows_pool(row, job->node_pool))
        return error_new(ERROR_INVALID,
                         "node_pool: namespace \"%s\" may not use the pool \"%s\"; `orch namespace status %s` shows "
                         "which it may",
                         row->name, job->node_pool, row->name);
    for (size_t at = 0; row->max_run_duration_ns && at < job->groups.count; at++) {
        const Group *group = job->groups.items[at];
        if (group->max_run_duration_ns > row->max_run_duration_ns)
            return error_new(ERROR_INVALID,
                             "group \"%s\": max_run_duration: namespace \"%s\" allows at most %s, not %s", group->name,
                             row->name, duration_format(row->max_run_duration_ns).text,
                             duration_format(group->max_run_duration_ns).text);
    }
    return NULL;
}
