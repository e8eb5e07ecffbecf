/* What the CPU fingerprinter's files share. */
#pragma once

#include "orch/util/probe.h"

#define CPUINFO "/proc/cpuinfo"
#define CPU_FOLDER "/sys/devices/system/cpu"

/* The most that Linux can be built for. */
enum {
    MOST_CPUS = 8192
};

/* /proc/cpuinfo, cut into its paragraphs. */
typedef struct {
    char *text;
    const char *by_cpu[MOST_CPUS]; /* NULL for one that it does not list */
    const char *first, *last;      /* the last may be about the board */
} CpuInfo;

/* The model, the features, and for ARM the implementer, the part and the board. */
void report_identity(const OrchProber *prober, const CpuInfo *info);
