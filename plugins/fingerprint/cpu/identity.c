/* Says what kind of processor and board the node has. */
#include "fingerprint/cpu/cpu.h"

#define DEVICE_TREE_MODEL "/sys/firmware/devicetree/base/model"

typedef struct {
    long implementer, part; /* as in the main ID register; part -1 names the implementer */
    const char *name;
} ArmName;

static const ArmName arm_names[] = {
    {0x41, -1, "ARM"},
    {0x41, 0xb76, "ARM1176"},
    {0x41, 0xc05, "Cortex-A5"},
    {0x41, 0xc07, "Cortex-A7"},
    {0x41, 0xc08, "Cortex-A8"},
    {0x41, 0xc09, "Cortex-A9"},
    {0x41, 0xc0e, "Cortex-A17"},
    {0x41, 0xc0f, "Cortex-A15"},
    {0x41, 0xd01, "Cortex-A32"},
    {0x41, 0xd03, "Cortex-A53"},
    {0x41, 0xd04, "Cortex-A35"},
    {0x41, 0xd05, "Cortex-A55"},
    {0x41, 0xd07, "Cortex-A57"},
    {0x41, 0xd08, "Cortex-A72"},
    {0x41, 0xd09, "Cortex-A73"},
    {0x41, 0xd0a, "Cortex-A75"},
    {0x41, 0xd0b, "Cortex-A76"},
    {0x41, 0xd0c, "Neoverse-N1"},
    {0x41, 0xd0d, "Cortex-A77"},
    {0x41, 0xd40, "Neoverse-V1"},
    {0x41, 0xd41, "Cortex-A78"},
    {0x41, 0xd42, "Cortex-A78AE"},
    {0x41, 0xd44, "Cortex-X1"},
    {0x41, 0xd46, "Cortex-A510"},
    {0x41, 0xd47, "Cortex-A710"},
    {0x41, 0xd48, "Cortex-X2"},
    {0x41, 0xd49, "Neoverse-N2"},
    {0x41, 0xd4d, "Cortex-A715"},
    {0x41, 0xd4e, "Cortex-X3"},
    {0x41, 0xd4f, "Neoverse-V2"},
    {0x41, 0xd80, "Cortex-A520"},
    {0x41, 0xd81, "Cortex-A720"},
    {0x41, 0xd82, "Cortex-X4"},
    {0x41, 0xd84, "Neoverse-V3"},
    {0x41, 0xd8e, "Neoverse-N3"},
    {0x42, -1, "Broadcom"},
    {0x43, -1, "Cavium"},
    {0x43, 0x0a1, "ThunderX"},
    {0x43, 0x0af, "ThunderX2"},
    {0x46, -1, "Fujitsu"},
    {0x46, 0x001, "A64FX"},
    {0x48, -1, "HiSilicon"},
    {0x48, 0xd01, "TaiShan-v110"},
    {0x4e, -1, "NVIDIA"},
    {0x4e, 0x003, "Denver 2"},
    {0x4e, 0x004, "Carmel"},
    {0x50, -1, "Applied Micro"},
    {0x50, 0x000, "X-Gene"},
    {0x51, -1, "Qualcomm"},
    {0x51, 0x001, "Oryon"},
    {0x53, -1, "Samsung"},
    {0x56, -1, "Marvell"},
    {0x61, -1, "Apple"},
    {0x6d, -1, "Microsoft"},
    {0x6d, 0xd49, "Cobalt 100"},
    {0xc0, -1, "Ampere"},
    {0xc0, 0xac3, "AmpereOne"},
};

/* One that has no name here keeps its number. */
static const char *arm_name(const char *implementer, const char *part)
{
    for (size_t at = 0; at < ORCH_COUNT_OF(arm_names); at++)
        if (arm_names[at].implementer == strtol(implementer, NULL, 16) &&
            arm_names[at].part == (part ? strtol(part, NULL, 16) : -1))
            return arm_names[at].name;
    return part ? part : implementer;
}

enum {
    LIST_BYTES = 256
};

static void add_once(char list[LIST_BYTES], const char *word)
{
    size_t length = strlen(list);
    if (!orch_has_word(list, ",", word))
        snprintf(list + length, LIST_BYTES - length, "%s%s", length ? "," : "", word);
}

/* Each attribute lists what differs between the cores, with commas. */
static bool report_arm(OrchFacts *facts, const CpuInfo *info)
{
    char implementers[LIST_BYTES] = "", parts[LIST_BYTES] = "", models[LIST_BYTES] = "";
    for (size_t cpu = 0; cpu <= MOST_CPUS; cpu++) {
        /* Old kernels say it once, at the end. */
        const char *paragraph = cpu < MOST_CPUS ? info->by_cpu[cpu] : info->last;
        char implementer[16], part[16], model[64];
        if (!orch_parse_field(paragraph, "CPU implementer", implementer, sizeof implementer) ||
            !orch_parse_field(paragraph, "CPU part", part, sizeof part))
            continue;
        snprintf(model, sizeof model, "%s %s", arm_name(implementer, NULL), arm_name(implementer, part));
        add_once(implementers, arm_name(implementer, NULL));
        add_once(parts, arm_name(implementer, part));
        add_once(models, model);
    }
    if (!*models)
        return false;
    facts->attribute(facts, "cpu.arm.implementer", implementers, ORCH_PROBED, CPUINFO);
    facts->attribute(facts, "cpu.arm.part", parts, ORCH_PROBED, CPUINFO);
    facts->attribute(facts, "cpu.modelname", models, ORCH_PROBED, CPUINFO);
    return true;
}

/* Each architecture has its own key for the same thing. */
static bool first_field(const CpuInfo *info, const char *const *keys, char *value, size_t size)
{
    for (; *keys; keys++)
        if (orch_parse_field(info->first, *keys, value, size) || orch_parse_field(info->last, *keys, value, size))
            return true;
    return false;
}

void report_identity(const OrchProber *prober, const CpuInfo *info)
{
    OrchFacts *facts = prober->facts;
    char value[4096];
    if (!report_arm(facts, info)) {
        if (first_field(info, (const char *const[]){"model name", "cpu model", "Model Name", "uarch", "cpu", NULL},
                        value, sizeof value))
            facts->attribute(facts, "cpu.modelname", value, ORCH_PROBED, CPUINFO);
        else if (info->text)
            orch_warn(facts, CPUINFO " does not name the processor");
    }
    if (first_field(info, (const char *const[]){"Features", "flags", "features", NULL}, value, sizeof value)) {
        /* With commas, for the set_contains operator. */
        for (char *space = strchr(value, ' '); space; space = strchr(space, ' '))
            *space = ',';
        facts->attribute(facts, "cpu.features", value, ORCH_PROBED, CPUINFO);
    }
    ORCH_AUTO_FREE char *board = orch_probe_read(prober, ORCH_FILE_OPTIONAL, DEVICE_TREE_MODEL);
    if (board) {
        board[strcspn(board, "\n")] = '\0';
        facts->attribute(facts, "board.model", board, ORCH_PROBED, DEVICE_TREE_MODEL);
    } else if (orch_parse_field(info->last, "Model", value, sizeof value)) {
        facts->attribute(facts, "board.model", value, ORCH_PROBED, CPUINFO);
    }
}
