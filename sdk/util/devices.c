/* Which devices the processes of a cgroup may use: a list on version 1, and a BPF program on version 2. */
#include "util/devices.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "util/hierarchy.h"

enum {
    ANY = -1,
    TESTS_IN_A_RULE = 4,
    ACCESS_SHIFT = 16,
};

typedef struct {
    char type; /* 'c' or 'b' */
    int major, minor;
    const char *permissions;
} DeviceRule;

/* Making a node does no harm where it cannot be opened. The rest are null, zero, full, random, urandom, tty, ptmx, and
 * the terminals that come from that. */
static const DeviceRule usual[] = {
    {'c', ANY, ANY, "m"}, {'b', ANY, ANY, "m"}, {'c', 1, 3, "rwm"}, {'c', 1, 5, "rwm"}, {'c', 1, 7, "rwm"},
    {'c', 1, 8, "rwm"},   {'c', 1, 9, "rwm"},   {'c', 5, 0, "rwm"}, {'c', 5, 2, "rwm"}, {'c', 136, ANY, "rwm"},
};

const OrchDeviceNode *const *orch_task_device_nodes(const OrchTask *task)
{
    static const OrchDeviceNode *const none[] = {NULL};
    return task->size > offsetof(OrchTask, device_nodes) && task->device_nodes ? task->device_nodes : none;
}

static bool write_list(const char *folder, const DeviceRule *rules, size_t count)
{
    bool is_written = cgroup_write(folder, "devices.deny", "a");
    for (const DeviceRule *rule = rules; is_written && rule < rules + count; rule++) {
        char major[16] = "*", minor[16] = "*";
        if (rule->major != ANY)
            snprintf(major, sizeof major, "%d", rule->major);
        if (rule->minor != ANY)
            snprintf(minor, sizeof minor, "%d", rule->minor);
        is_written = cgroup_write(folder, "devices.allow", "%c %s:%s %s", rule->type, major, minor, rule->permissions);
    }
    return is_written;
}

static struct bpf_insn load(unsigned into, size_t offset)
{
    return (struct bpf_insn){
        .code = BPF_LDX | BPF_MEM | BPF_W, .dst_reg = into & 15U, .src_reg = BPF_REG_1, .off = (int16_t)offset};
}

static struct bpf_insn compute(uint8_t operation, unsigned target, int32_t operand)
{
    return (struct bpf_insn){.code = BPF_ALU64 | operation | BPF_K, .dst_reg = target & 15U, .imm = operand};
}

static struct bpf_insn *answer(struct bpf_insn *at, bool is_allowed)
{
    *at++ = compute(BPF_MOV, BPF_REG_0, is_allowed);
    *at++ = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
    return at;
}

/* Each test that fails jumps to the next rule. The registers from 2 hold the type, the access, the major and the minor.
 */
static struct bpf_insn *compile_rule(struct bpf_insn *at, const DeviceRule *rule)
{
    int32_t forbidden = (strchr(rule->permissions, 'r') ? 0 : BPF_DEVCG_ACC_READ) |
                        (strchr(rule->permissions, 'w') ? 0 : BPF_DEVCG_ACC_WRITE) |
                        (strchr(rule->permissions, 'm') ? 0 : BPF_DEVCG_ACC_MKNOD);
    const int32_t operands[TESTS_IN_A_RULE] = {rule->type == 'c' ? BPF_DEVCG_DEV_CHAR : BPF_DEVCG_DEV_BLOCK,
                                               forbidden ?: ANY, rule->major, rule->minor};
    struct bpf_insn *first = at;
    for (unsigned i = 0; i < TESTS_IN_A_RULE; i++)
        if (operands[i] != ANY)
            *at++ = (struct bpf_insn){.code = BPF_JMP | (i == 1 ? BPF_JSET : BPF_JNE) | BPF_K,
                                      .dst_reg = (BPF_REG_2 + i) & 15U,
                                      .imm = operands[i]};
    struct bpf_insn *end = answer(at, true);
    for (struct bpf_insn *test = first; test < at; test++)
        test->off = (int16_t)(end - test - 1);
    return end;
}

static bool attach_program(const char *folder, const DeviceRule *rules, size_t count)
{
    const struct bpf_insn start[] = {
        load(BPF_REG_2, offsetof(struct bpf_cgroup_dev_ctx, access_type)),
        compute(BPF_AND, BPF_REG_2, (1 << ACCESS_SHIFT) - 1),
        load(BPF_REG_3, offsetof(struct bpf_cgroup_dev_ctx, access_type)),
        compute(BPF_RSH, BPF_REG_3, ACCESS_SHIFT),
        load(BPF_REG_4, offsetof(struct bpf_cgroup_dev_ctx, major)),
        load(BPF_REG_5, offsetof(struct bpf_cgroup_dev_ctx, minor)),
    };
    ORCH_AUTO_FREE struct bpf_insn *code =
        orch_allocated(calloc(ORCH_COUNT_OF(start) + (count + 1) * (TESTS_IN_A_RULE + 2), sizeof *code));
    struct bpf_insn *end = mempcpy(code, start, sizeof start);
    for (size_t i = 0; i < count; i++)
        end = compile_rule(end, &rules[i]);
    end = answer(end, false);

    union bpf_attr request;
    memset(&request, 0, sizeof request);
    request.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    request.insns = (uintptr_t)code;
    request.insn_cnt = (uint32_t)(end - code);
    request.license = (uintptr_t) "";
    ORCH_AUTO_CLOSE int program = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof request);
    ORCH_AUTO_CLOSE int cgroup = program < 0 ? -1 : open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    memset(&request, 0, sizeof request);
    request.target_fd = (uint32_t)cgroup;
    request.attach_bpf_fd = (uint32_t)program;
    request.attach_type = BPF_CGROUP_DEVICE;
    request.attach_flags = BPF_F_ALLOW_MULTI; /* so that the rules of the cgroups above hold too */
    return cgroup >= 0 && syscall(SYS_bpf, BPF_PROG_ATTACH, &request, sizeof request) == 0;
}

bool cgroup_limit_devices(int version, const char *folder, const OrchDeviceNode *nodes, size_t count)
{
    ORCH_AUTO_FREE DeviceRule *rules = orch_allocated(calloc(ORCH_COUNT_OF(usual) + count, sizeof *rules));
    DeviceRule *end = mempcpy(rules, usual, sizeof usual);
    for (size_t i = 0; i < count; i++) {
        struct stat device; /* The launcher says what is wrong with one that is no device. */
        if (stat(nodes[i].host_path, &device) == 0 && (S_ISCHR(device.st_mode) || S_ISBLK(device.st_mode)))
            *end++ = (DeviceRule){S_ISCHR(device.st_mode) ? 'c' : 'b', (int)major(device.st_rdev),
                                  (int)minor(device.st_rdev), nodes[i].permissions};
    }
    return (version == 1 ? write_list : attach_program)(folder, rules, (size_t)(end - rules));
}
