/* A quota's field tables and checks. */
#include "model/cluster/quota.h"

#include <inttypes.h>

#include "model/cluster/cluster.h"

/* The key under which a quota's use appears for this limit. */
static void write_limit_key(JsonWriter *json, const void *limit)
{
    const char *region = text_or_empty(((const QuotaLimit *)limit)->region);
    json_write_base64(json, region, strlen(region));
}

/* clang-format off */
const Type quota_device_type = TYPE(QuotaDevice,
    FIELD(QuotaDevice, name, STRING, 1, "Name", .flags = FIELD_LABEL),
    FIELD(QuotaDevice, count, INT, 2, "Count", .file = "count"));

const Type quota_storage_type = TYPE(QuotaStorage,
    FIELD(QuotaStorage, variables_mb, INT, 1, "VariablesMB", .file = "variables"),
    FIELD(QuotaStorage, host_volumes_mb, INT, 2, "HostVolumesMB", .file = "host_volumes"));

#define AMOUNTS \
    FIELD(QuotaResources, cpu_mhz, INT, 1, "CPU", .file = "cpu"), \
    FIELD(QuotaResources, cores, INT, 2, "Cores", .file = "cores"), \
    FIELD(QuotaResources, memory_mb, INT, 3, "MemoryMB", .file = "memory"), \
    FIELD(QuotaResources, memory_max_mb, INT, 4, "MemoryMaxMB", .file = "memory_max"), \
    FIELD(QuotaResources, allocations, INT, 5, "Allocations", .file = "allocations"), \
    FIELD(QuotaResources, devices, LIST, 6, "Devices", .file = "device", .type = &quota_device_type)

static const Type quota_pool_type = TYPE(QuotaResources,
    FIELD(QuotaResources, pool, STRING, 9, "NodePool", .flags = FIELD_LABEL),
    AMOUNTS);

const Type quota_resources_type = TYPE(QuotaResources,
    AMOUNTS,
    FIELD(QuotaResources, storage, RECORD, 7, "Storage", .file = "storage", .type = &quota_storage_type),
    FIELD(QuotaResources, pools, LIST, 8, "NodePools", .file = "node_pool", .type = &quota_pool_type));

static const Type quota_guarantee_type = TYPE(QuotaResources, AMOUNTS);

const Type quota_limit_type = TYPE(QuotaLimit,
    FIELD(QuotaLimit, region, STRING, 1, "Region", .file = "region"),
    FIELD(QuotaLimit, resources, RECORD, 2, "RegionLimit", .file = "region_limit", .type = &quota_resources_type),
    FIELD(QuotaLimit, guaranteed, RECORD, 3, "Guaranteed", .file = "guaranteed", .flags = FIELD_OMIT_EMPTY, .since = 2,
          .type = &quota_guarantee_type),
    COMPUTED("Hash", write_limit_key));

const Type quota_type = TYPE(Quota,
    FIELD(Quota, name, STRING, 1, "Name", .file = "name"),
    FIELD(Quota, description, STRING, 2, "Description", .file = "description"),
    FIELD(Quota, limits, LIST, 3, "Limits", .file = "limit", .type = &quota_limit_type),
    FIELD(Quota, policies, STRINGS, 4, "Policies", .file = "policies"),
    FIELD(Quota, create_index, INT, 5, "CreateIndex", .flags = FIELD_FROM_SERVER),
    FIELD(Quota, modify_index, INT, 6, "ModifyIndex", .flags = FIELD_FROM_SERVER));
/* clang-format on */

static Error *validate_resources(const QuotaResources *resources)
{
    VEC_EACH (device, &resources->devices) {
        AUTO_STRINGS Strings parts = strings_split(device->name, '/');
        if (parts.count < 1 || parts.count > 3)
            return error_new(ERROR_INVALID, "Devices: \"%s\" is not TYPE, VENDOR/TYPE or VENDOR/TYPE/MODEL",
                             text_or_empty(device->name));
        if (records_find(&resources->devices, device->name) != device)
            return error_new(ERROR_INVALID, "Devices: \"%s\" has two limits", device->name);
    }
    VEC_EACH (pool, &resources->pools) {
        TRY_WRAP(name_validate("node pool", pool->pool, NULL), "NodePools");
        if (records_find(&resources->pools, pool->pool) != pool)
            return error_new(ERROR_INVALID, "NodePools: \"%s\" has two limits", pool->pool);
        TRY_WRAP(validate_resources(pool), "NodePools: \"%s\"", pool->pool);
    }
    return NULL;
}

static Error *validate_guaranteed_amount(const char *name, int64_t amount, int64_t limit)
{
    if (amount < 0)
        return error_new(ERROR_INVALID, "%s: %" PRId64 " is negative", name, amount);
    if (amount && limit && amount > limit)
        return error_new(ERROR_INVALID, "%s: %" PRId64 " is more than the limit allows", name, amount);
    return NULL;
}

static Error *validate_guarantee(const QuotaResources *guaranteed, const QuotaResources *limits)
{
    TRY(validate_resources(guaranteed));
    TYPE_EACH_FIELD (field, &quota_guarantee_type)
        if (field->kind == FIELD_INT)
            TRY(validate_guaranteed_amount(field->json, *(int64_t *)field_in(guaranteed, field),
                                           *(int64_t *)field_in(limits, field)));
    VEC_EACH (device, &guaranteed->devices) {
        const QuotaDevice *limit = records_find(&limits->devices, device->name);
        TRY(validate_guaranteed_amount(device->name, device->count, limit ? limit->count : 0));
    }
    return NULL;
}

static Error *validate_limit(const Quota *quota, const QuotaLimit *limit)
{
    if (text_is_empty(limit->region))
        return error_new(ERROR_INVALID, "Region: a limit must name its region");
    if (records_find(&quota->limits, limit->region) != limit)
        return error_new(ERROR_INVALID, "Region: \"%s\" has two limits", limit->region);
    if (!limit->resources)
        return error_new(ERROR_INVALID, "RegionLimit: the limit for region \"%s\" has no region_limit block",
                         limit->region);
    TRY(validate_resources(limit->resources));
    return limit->guaranteed ? error_wrap(validate_guarantee(limit->guaranteed, limit->resources), "Guaranteed") : NULL;
}

Error *quota_validate(const Quota *quota)
{
    TRY(name_validate("quota", quota->name, quota->description));
    for (size_t at = 0; at < quota->limits.count; at++)
        TRY_WRAP(validate_limit(quota, quota->limits.items[at]), "Limits[%zu]", at);
    return NULL;
}

const QuotaResources *quota_limit_in(const Quota *quota, const char *region)
{
    const QuotaLimit *limit = records_find(&quota->limits, region);
    return limit ? limit->resources : NULL;
}

const QuotaResources *quota_guarantee_in(const Quota *quota, const char *region)
{
    const QuotaLimit *limit = records_find(&quota->limits, region);
    return limit ? limit->guaranteed : NULL;
}
