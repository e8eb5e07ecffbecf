/* Gives up root, capabilities and dangerous system calls. */
#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/launcher/steps.h"

enum {
    CAPABILITY_BITS = 64,
};

static bool has(uint64_t set, int capability)
{
    return set >> capability & 1;
}

/* Returns those of `wanted` that the launcher had, and so still has. */
static uint64_t limit_bounding_set(uint64_t wanted)
{
    uint64_t kept = 0;
    for (int capability = 0, held; capability < CAPABILITY_BITS && (held = prctl(PR_CAPBSET_READ, capability)) >= 0;
         capability++) {
        if (held && has(wanted, capability))
            kept |= UINT64_C(1) << capability;
        else if (held && prctl(PR_CAPBSET_DROP, capability) != 0)
            launcher_die("cannot drop capability %d", capability);
    }
    return kept;
}

static void keep_capabilities(uint64_t set, uint64_t inherited)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    uint32_t low = (uint32_t)set, high = (uint32_t)(set >> 32);
    struct __user_cap_data_struct halves[] = {{low, low, (uint32_t)inherited},
                                              {high, high, (uint32_t)(inherited >> 32)}};
    if (syscall(SYS_capset, &header, halves) != 0)
        launcher_die("cannot set the task's capabilities");
    for (int capability = 0; capability < CAPABILITY_BITS; capability++)
        if (has(inherited, capability) && prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) != 0)
            launcher_die("cannot give the task capability %d", capability);
}

static void become_user(const Options *options)
{
    if (prctl(PR_SET_KEEPCAPS, 1) != 0 || setgroups(options->group_count, options->groups) != 0 ||
        setgid(options->gid) != 0 || setuid(options->uid) != 0)
        launcher_die("cannot become the user %u", options->uid);
}

static void forbid_new_privileges(void)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        launcher_die("cannot forbid new privileges");
}

void launcher_confine(const Options *options)
{
    uint64_t kept = limit_bounding_set(options->capabilities);
    become_user(options);
    keep_capabilities(kept, kept);
    forbid_new_privileges();
    launcher_filter_task(kept);
}

/* As with Docker, a user other than root starts with no capability, and the image's set-uid programs and file
 * capabilities give it those of the bounding set. So the filter comes first, while the launcher may still set one. */
void launcher_confine_container(const Options *options, int filter)
{
    if (filter >= 0)
        launcher_filter_container(filter);
    uint64_t kept = limit_bounding_set(options->capabilities);
    become_user(options);
    keep_capabilities(options->uid == 0 ? kept : 0, 0);
    if (options->no_new_privileges)
        forbid_new_privileges();
}
