/* A quota as an operator writes it. Plugins do the enforcing. */
#pragma once

#include "model/job/job.h"

typedef struct {
    Record record;
    char *name;
    int64_t count;
} QuotaDevice;

typedef struct {
    Record record;
    int64_t variables_mb;
    int64_t host_volumes_mb; /* of dynamic host volumes */
} QuotaStorage;

typedef struct QuotaResources QuotaResources;

/* In a limit, 0 is unlimited and a negative number forbids. */
struct QuotaResources {
    Record record;
    int64_t cpu_mhz, cores, memory_mb, memory_max_mb, allocations;
    VEC(QuotaDevice *) devices;
    QuotaStorage *storage;
    VEC(QuotaResources *) pools;
    char *pool; /* the name, in one of those */
};

typedef struct {
    Record record;
    char *region;
    QuotaResources *resources;
    QuotaResources *guaranteed; /* may be NULL */
} QuotaLimit;

typedef struct {
    Record record;
    char *name, *description;
    VEC(QuotaLimit *) limits;
    Strings policies; /* plugins without which the quota's work waits */
    int64_t create_index, modify_index;
} Quota;

extern const Type quota_device_type, quota_storage_type, quota_resources_type, quota_limit_type, quota_type;

MUST_USE Error *quota_validate(const Quota *quota);
/* NULL if the quota has no limit for the region. */
const QuotaResources *quota_limit_in(const Quota *quota, const char *region);
/* NULL if it guarantees nothing there. */
const QuotaResources *quota_guarantee_in(const Quota *quota, const char *region);
