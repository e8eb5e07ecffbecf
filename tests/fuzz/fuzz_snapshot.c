/* A snapshot is refused, or gives a state whose own snapshot is accepted. */
#include "state/snapshot.h"
#include "target.h"

static void append(void *buf, const void *data, size_t size)
{
    buf_add(buf, data, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    State *state = state_new();
    AUTO_ERROR Error *refusal = state_restore(state, data, size);
    if (!refusal) {
        AUTO_BUF Buf bytes = {0};
        Snapshot *snapshot = snapshot_pin(state);
        snapshot_encode(snapshot, append, &bytes);
        snapshot_free(snapshot);
        AUTO_ERROR Error *error = state_restore(state, bytes.data, bytes.size);
        assert(!error);
    }
    state_free(state);
    return 0;
}
