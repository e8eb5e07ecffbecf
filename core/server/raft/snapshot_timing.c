/* Decides when the next snapshot is due, and how much of the log stays behind it. libraft counts only commands, and
 * not their size. */
#include "server/raft/internal.h"

enum {
    DEFAULT_THRESHOLD = 8192,
    DEFAULT_TRAILING_COMMANDS = 1024,
    /* libraft keeps the log in memory. Large commands bring the snapshot forward, when they outweigh both this and
     * a quarter of the last one, and fewer of them are kept behind it. */
    MIN_LOG_BYTES = 64 << 20,
    TRAILING_BYTES = 32 << 20,
    LARGE_COMMAND_BYTES = 8 << 10,
    LULL_MS = 1000,
    AT_ONCE = 1,
    NOT_YET = INT32_MAX,
};

static unsigned commands_until_due(const SnapshotTiming *timing, uint64_t state_bytes)
{
    if (timing->demanded || timing->log_bytes > MAX(state_bytes / 4, (uint64_t)MIN_LOG_BYTES))
        return AT_ONCE;
    if (state_bytes <= MIN_LOG_BYTES)
        return timing->threshold;
    /* A large state is not written again for a few small commands. */
    if (timing->log_bytes < state_bytes / 16)
        return NOT_YET;
    /* A lull after a burst of large commands is the time to spare a restart their replay. */
    return timing->in_lull ? AT_ONCE : timing->threshold;
}

static void set_threshold(Consensus *consensus)
{
    unsigned commands = commands_until_due(&consensus->timing, snapshots_last_bytes(consensus->snapshots));
    raft_set_snapshot_threshold(&consensus->raft, commands);
}

static void begin_lull(void *context)
{
    Consensus *consensus = context;
    consensus->timing.in_lull = true;
    set_threshold(consensus);
}

/* libraft takes no second snapshot at one index. */
static void add_entry(void *consensus)
{
    commands_submit_barrier(consensus, NULL, NULL);
}

void timing_start(Consensus *consensus, int64_t threshold, int64_t trailing)
{
    consensus->timing = (SnapshotTiming){
        .threshold = threshold > 0 ? (unsigned)MIN(threshold, INT32_MAX) : DEFAULT_THRESHOLD,
        .most_trailing = trailing > 0 ? (unsigned)MIN(trailing, INT32_MAX) : DEFAULT_TRAILING_COMMANDS,
        .lull = alarm_new(consensus->loop, begin_lull, consensus),
        .nudge = deferred_new(consensus->loop, add_entry, consensus),
    };
    set_threshold(consensus);
}

void timing_note_command(Consensus *consensus, size_t size)
{
    SnapshotTiming *timing = &consensus->timing;
    timing->log_bytes += size;
    timing->log_commands++;
    if (size >= LARGE_COMMAND_BYTES) {
        timing->in_lull = false;
        alarm_set(timing->lull, LULL_MS);
    }
    set_threshold(consensus);
}

void timing_note_snapshot(Consensus *consensus)
{
    SnapshotTiming *timing = &consensus->timing;
    uint64_t fitting = timing->log_commands * TRAILING_BYTES / MAX(timing->log_bytes, 1U);
    raft_set_snapshot_trailing(&consensus->raft, (unsigned)MIN(fitting + 1, timing->most_trailing));
    timing->log_commands = timing->log_bytes = 0;
    timing->demanded = false;
    set_threshold(consensus);
}

bool timing_demand_snapshot(Consensus *consensus)
{
    if (consensus->timing.demanded)
        return false;
    consensus->timing.demanded = true;
    set_threshold(consensus);
    deferred_schedule(consensus->timing.nudge);
    return true;
}
