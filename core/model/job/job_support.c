/* The parts of the job specification that orch reads but does not act on. */
#include "model/job/job_checker.h"

typedef enum {
    WARNED,
    REFUSED
} Verdict;

#define AT(type, Struct, member) &(type), offsetof(Struct, member)

static const char has_disconnect[] = "has no effect beside a disconnect block";
static const char no_consul[] = "has no effect: orch uses no Consul agent";
static const char no_csi[] =
    ": orch does not run CSI plugins; mount the storage on the node and offer it as a host_volume";
static const char set_by_node[] = "has no effect: the node chooses it";

/* A row applies when its field is not empty or, if it has a value, when the field is that string. */
static const struct {
    const Type *type;
    size_t offset;
    Verdict verdict;
    const char *message, *value;
} gaps[] = {
    {AT(job_type, Job, multiregion), REFUSED, ": orch runs one region; submit the job to each cluster by itself", NULL},
    {AT(job_type, Job, all_at_once), WARNED, "has no effect: allocations start as room is found for them", NULL},
    {AT(group_type, Group, max_client_disconnect_ns), WARNED, has_disconnect, NULL},
    {AT(group_type, Group, stop_after_client_disconnect_ns), WARNED, has_disconnect, NULL},
    {AT(group_type, Group, prevent_reschedule_on_lost), WARNED, has_disconnect, NULL},
    {AT(group_type, Group, consul), WARNED, no_consul, NULL},
    {AT(volume_request_type, VolumeRequest, type), REFUSED, no_csi, "csi"},
    {AT(volume_request_type, VolumeRequest, attachment_mode), WARNED,
     "has no effect on the task, which gets the volume's path as a mount", "block-device"},
    {AT(volume_mount_type, VolumeMount, selinux_label), WARNED, "has no effect: label the volume's folder on the node",
     NULL},
    {AT(network_type, Network, mbits), WARNED, "has no effect: bandwidth is not scheduled", NULL},
    {AT(network_type, Network, device), WARNED, set_by_node, NULL},
    {AT(network_type, Network, cidr), WARNED, set_by_node, NULL},
    {AT(network_type, Network, ip), WARNED, set_by_node, NULL},
    {AT(service_type, Service, provider), WARNED,
     "is \"consul\", the default, for which orch's own registry stands in: nothing is sent to Consul. "
     "Write \"nomad\" to say so",
     "consul"},
    {AT(service_type, Service, enable_tag_override), WARNED, no_consul, NULL},
    {AT(service_type, Service, tagged_addresses), WARNED, no_consul, NULL},
    {AT(service_type, Service, kind), WARNED, no_consul, NULL},
    {AT(service_type, Service, identity), WARNED, no_consul, NULL},
    {AT(check_type, Check, expose), WARNED, no_consul, NULL},
    {AT(check_type, Check, advertise), WARNED, no_consul, NULL},
    {AT(service_type, Service, connect), REFUSED,
     ": orch has no Consul Connect service mesh; give the services ports, and run a proxy as a task if you need one",
     NULL},
    {AT(template_type, Template, vault_grace_ns), WARNED,
     "has no effect: a lease is renewed when half of it has passed", NULL},
    {AT(vault_type, Vault, policies), WARNED, "has no effect: a task gets the policies of its role in Vault", NULL},
    {AT(task_type, Task, csi_plugin), REFUSED, no_csi, NULL},
    {AT(task_type, Task, schedule), REFUSED, ": orch does not pause tasks by the clock; use a periodic job", NULL},
    {AT(task_type, Task, consul), WARNED, no_consul, NULL},
    {AT(task_type, Task, kind), WARNED, no_consul, NULL},
    {AT(task_type, Task, scaling), WARNED, "has no effect: orch does not resize tasks", NULL},
    {AT(resources_type, Resources, iops), WARNED, "has no effect: disk operations are not scheduled", NULL},
    {AT(numa_type, Numa, affinity), REFUSED, ": orch does not place tasks by NUMA node; use \"none\"", "require"},
    {AT(numa_type, Numa, affinity), WARNED, "has no effect: orch does not place tasks by NUMA node", "prefer"},
};

bool check_support(Checker *checker, const void *record, const Field *field)
{
    void *member = field_in(record, field);
    for (size_t i = 0; i < COUNT_OF(gaps); i++) {
        if (gaps[i].type != record_type(record) || gaps[i].offset != field->offset ||
            (gaps[i].value && !text_equal(*(char **)member, gaps[i].value)))
            continue;
        (gaps[i].verdict == REFUSED ? refuse : caution)(checker, member, "%s", gaps[i].message);
        return gaps[i].verdict != REFUSED;
    }
    return true;
}
