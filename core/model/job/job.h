/* A job: what a user asks to have run. */
#pragma once

#include "model/job/constraint.h"
#include "model/job/service.h"
#include "model/job/strategy.h"
#include "model/job/template.h"

typedef struct {
    Record record;
    char *label;
    int64_t value; /* 0 for a dynamic port */
    int64_t to;    /* the port inside the task's network; -1 for the same as outside */
    char *host_network;
    bool ignore_collision;
} Port;
typedef VEC(Port *) Ports;

typedef struct {
    Record record;
    Strings servers, searches, options;
} Dns;

typedef struct {
    Record record;
    StringMap args;
} Cni;

typedef struct {
    Record record;
    char *mode;
    int64_t mbits;
    Ports static_ports, dynamic_ports;
    char *device, *cidr, *ip, *hostname;
    Dns *dns;
    Cni *cni;
} Network;

/* Whether a network plugin may offer the mode: it is "bridge" or KIND/NAME. Accepts NULL. */
bool network_mode_is_pluggable(const char *mode);
typedef VEC(Network *) Networks;

typedef struct {
    Record record;
    char *name; /* "type", "vendor/type" or "vendor/type/model" */
    int64_t count;
    Constraints constraints;
    Affinities affinities;
} DeviceRequest;

typedef struct {
    Record record;
    char *affinity;
    Strings devices;
} Numa;

typedef struct {
    Record record;
    int64_t cpu_mhz, cores, memory_mb, memory_max_mb, disk_mb;
    Networks networks;
    VEC(DeviceRequest *) devices;
    int64_t secrets_mb, iops;
    Numa *numa;
} Resources;

typedef struct {
    Record record;
    int64_t attempts, interval_ns, delay_ns;
    char *mode; /* "fail" or "delay" */
    bool render_templates;
} RestartPolicy;

typedef struct {
    Record record;
    int64_t attempts, interval_ns, delay_ns, max_delay_ns;
    char *delay_function; /* "constant", "exponential" or "fibonacci" */
    bool unlimited;
} ReschedulePolicy;

typedef struct {
    Record record;
    int64_t max_files, max_file_size_mb;
    bool disabled;
    bool enabled;
} LogSettings;

typedef struct {
    Record record;
    char *hook; /* "prestart", "poststart" or "poststop" */
    bool sidecar;
} Lifecycle;

typedef struct {
    Record record;
    char *file;
} DispatchPayload;

typedef struct {
    Record record;
    char *source, *destination, *mode;
    StringMap options, headers;
    bool insecure, chown;
} Artifact;

typedef struct {
    Record record;
    char *volume, *destination, *propagation_mode;
    bool read_only;
    char *selinux_label;
} VolumeMount;

typedef struct {
    Record record;
    int64_t min, max;
    bool enabled;
    char *type;
    Value *policy;
} Scaling;

typedef struct {
    Record record;
    char *name, *command;
    Strings args;
} Action;

typedef struct {
    Record record;
    char *start, *end, *time_zone;
} ScheduleWindow;

typedef struct {
    Record record;
    ScheduleWindow *cron;
} TaskSchedule;

typedef struct {
    Record record;
    char *name, *driver, *user, *kill_signal;
    Value *config;
    StringMap env, meta;
    Constraints constraints;
    Affinities affinities;
    Resources *resources;
    RestartPolicy *restart;
    LogSettings *logs;
    Lifecycle *lifecycle;
    DispatchPayload *dispatch_payload;
    VEC(Artifact *) artifacts;
    VEC(VolumeMount *) volume_mounts;
    int64_t kill_timeout_ns, shutdown_delay_ns;
    bool leader;
    char *kind;
    VEC(Service *) services;
    VEC(Template *) templates;
    VEC(Action *) actions;
    VEC(Scaling *) scaling;
    TaskSchedule *schedule;
    Identity *identity;
    VEC(Identity *) identities;
    VEC(Secret *) secrets;
    Vault *vault;
    Consul *consul;
    CsiPlugin *csi_plugin;
} Task;

typedef struct {
    Record record;
    int64_t size_mb;
    bool sticky, migrate;
} EphemeralDisk;

typedef struct {
    Record record;
    char *name, *type, *source;
    bool read_only, per_alloc;
    bool sticky;
    char *access_mode, *attachment_mode;
    MountOptions *mount_options;
} VolumeRequest;

typedef struct {
    Record record;
    char *name;
    int64_t count, shutdown_delay_ns;
    int64_t max_run_duration_ns; /* 0 for no limit */
    int64_t max_running;         /* likewise */
    Strings after;               /* the groups that must finish first */
    bool gang;
    VEC(Task *) tasks;
    StringMap meta;
    Constraints constraints;
    Affinities affinities;
    Spreads spreads;
    Networks networks;
    VEC(VolumeRequest *) volumes;
    RestartPolicy *restart;
    ReschedulePolicy *reschedule;
    EphemeralDisk *disk;
    Scaling *scaling;
    VEC(Service *) services;
    UpdateStrategy *update;
    MigrateStrategy *migrate;
    DisconnectStrategy *disconnect;
    Consul *consul;
    int64_t stop_after_client_disconnect_ns, max_client_disconnect_ns;
    bool prevent_reschedule_on_lost;
} Group;

typedef struct {
    Record record;
    char *spec, *spec_type, *time_zone;
    Strings specs;
    bool enabled, prohibit_overlap;
} Periodic;

typedef struct {
    Record record;
    char *payload; /* "optional", "required" or "forbidden" */
    Strings meta_required, meta_optional;
    int64_t max_running; /* of its children; 0 for no limit */
} Parameterized;

typedef enum {
    JOB_SERVICE,
    JOB_BATCH,
    JOB_SYSTEM,
    JOB_SYSBATCH
} JobKind;
typedef enum {
    JOB_UNSUBMITTED,
    JOB_PENDING,
    JOB_RUNNING,
    JOB_DEAD
} JobStatus;

/* How a job that is dead came to be so. */
typedef enum {
    JOB_UNDECIDED,
    JOB_SUCCEEDED, /* it is batch work, and all of it is done */
    JOB_FAILED,
    JOB_STOPPED,
} JobOutcome;
extern const char *const job_outcome_names[];
extern const char *const job_kind_names[], *const job_status_names[];

typedef struct {
    Record record;
    char *label, *url;
} UiLink;

typedef struct {
    Record record;
    char *description;
    VEC(UiLink *) links;
} JobUi;

/* A name for one version of a job, which is then kept. */
typedef struct {
    Record record;
    char *name, *description;
    int64_t time_ns;
} VersionTag;

typedef struct {
    Record record;
    char *id, *name, *namespace_name, *region, *node_pool, *parent_id, *idempotency_token;
    uint8_t kind; /* JobKind */
    bool stop, all_at_once, dispatched;
    int64_t priority;
    Strings datacenters;
    Strings after; /* the jobs of its namespace that must succeed first */
    StringMap meta;
    Constraints constraints;
    Affinities affinities;
    Spreads spreads;
    VEC(Group *) groups;
    Periodic *periodic;
    Parameterized *parameterized;
    UpdateStrategy *update;
    ReschedulePolicy *reschedule;
    MigrateStrategy *migrate;
    Multiregion *multiregion;
    JobUi *ui;
    Buf payload;

    /* The server's. `revision` is the log index that made this version, and so names it among all jobs;
     * but stopped versions, which no allocation has, may share one. */
    int64_t version, submit_time_ns, create_index, modify_index, revision;
    char *submitter; /* for the history; may be NULL */
    /* Filled in only for the API. */
    uint8_t status;  /* JobStatus */
    uint8_t outcome; /* JobOutcome; only in what the API shows */
    bool stable;
    VersionTag *tag; /* may be NULL */
} Job;
typedef VEC(Job *) Jobs;

extern const Type port_type, network_type, device_request_type, resources_type, restart_policy_type,
    reschedule_policy_type, log_settings_type, lifecycle_type, dispatch_payload_type, artifact_type, volume_mount_type,
    task_type, ephemeral_disk_type, volume_request_type, scaling_type, group_type, periodic_type, parameterized_type,
    numa_type, action_type, version_tag_type, job_type;

/* Whether its work ends by itself. */
static inline bool job_is_batch(const Job *job)
{
    return job->kind == JOB_BATCH || job->kind == JOB_SYSBATCH;
}

/* Whether it runs once on every node that suits it. */
static inline bool job_is_per_node(const Job *job)
{
    return job->kind == JOB_SYSTEM || job->kind == JOB_SYSBATCH;
}

/* Whether it runs nothing itself, and is only the pattern for dispatched or periodic children. */
static inline bool job_is_parent(const Job *job)
{
    return job->periodic || (job->parameterized && !job->dispatched);
}

/* Fills in every default, and hands the job's and groups' policies down. Afterwards nothing is unset, and these are
 * not NULL: a group's `restart` and `disk`, its `reschedule` unless the job is per node, its `update` unless it is
 * batch work, a service's `migrate`, and a task's `restart`, `resources` and `logs`. The job must share no record.
 * Doing it twice changes nothing. */
void job_canonicalize(Job *job);
