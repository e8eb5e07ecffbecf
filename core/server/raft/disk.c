/* Notices a disk that takes no writes. libraft would try again for ever, and say nothing. */
#include <inttypes.h>
#include <sys/statvfs.h>

#include "base/os/log.h"
#include "server/raft/internal.h"

enum {
    LOOK_MS = 500,
    STUCK_AFTER_LOOKS = 10,
};

static void look(void *context)
{
    Consensus *consensus = context;
    if (consensus->stopping)
        return;
    alarm_set(consensus->disk.alarm, LOOK_MS);
    struct raft *raft = &consensus->raft;
    bool in_snapshot = raft->snapshot.installing || !snapshots_idle(consensus->snapshots);
    uint64_t progress = in_snapshot ? snapshots_taken(consensus->snapshots) + bulk_io_progress() : raft->last_stored;
    bool waits = in_snapshot || raft->last_stored < raft_last_index(raft);
    consensus->disk.idle_looks = !waits ? 0 : progress == consensus->disk.progress ? consensus->disk.idle_looks + 1 : 1;
    consensus->disk.progress = progress;
    struct statvfs disk;
    if (consensus->disk.idle_looks < 2 || statvfs(consensus->folder, &disk))
        return;

    /* Our own snapshot fails by itself. The leader's has its room already if it is merely slow, so it must be late. */
    uint64_t free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
    bool is_late = raft->snapshot.installing && consensus_disk_is_stuck(consensus);
    bool is_provided = !in_snapshot && reserve_is_left(consensus->folder);
    if (!is_provided && free_bytes < SEGMENT_BYTES + (is_late ? snapshots_last_bytes(consensus->snapshots) : 0))
        consensus_fail(consensus, error_new(ERROR_FAILED,
                                            "cannot write the log in %s: the disk is full, with %" PRIu64 " bytes free",
                                            consensus->folder, free_bytes));
    else if (consensus->disk.idle_looks == STUCK_AFTER_LOOKS)
        log_error("raft", "the disk of %s has not finished a write in %d s", consensus->folder,
                  STUCK_AFTER_LOOKS * LOOK_MS / 1000);
}

void disk_watch(Consensus *consensus)
{
    consensus->disk.alarm = alarm_new(consensus->loop, look, consensus);
    alarm_set(consensus->disk.alarm, LOOK_MS);
}

bool consensus_disk_is_stuck(const Consensus *consensus)
{
    return consensus->disk.idle_looks >= STUCK_AFTER_LOOKS;
}
