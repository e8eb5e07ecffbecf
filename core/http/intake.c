/* Counts the bytes of bodies. */
#include "http/intake.h"

#include "http/carrier.h"

enum {
    /* One body that is larger than usual comes on top. */
    MOST_BYTES = 512 << 20,
    MOST_BYTES_PER_ADDRESS = MOST_BYTES / 2,
    /* These always fit, so that large ones cannot keep every write out. The limit on connections bounds them. */
    SMALL_BODY_BYTES = 64 << 10,
};

bool intake_claim(Intake *intake, IntakeShare *share, size_t size)
{
    if (share->is_large)
        return true;
    if (share->bytes + size > EXCHANGE_MAX_BODY_BYTES) {
        share->is_large = !intake->has_large_body;
        intake->has_large_body = true;
        return share->is_large;
    }
    intake->bytes += size;
    share->bytes += size;
    int64_t of_address = tally_change(&intake->by_address, share->address, (int64_t)size);
    return share->bytes <= SMALL_BODY_BYTES || (intake->bytes <= MOST_BYTES && of_address <= MOST_BYTES_PER_ADDRESS);
}

void intake_release(Intake *intake, IntakeShare *share)
{
    if (share->bytes)
        tally_change(&intake->by_address, share->address, -(int64_t)share->bytes);
    intake->bytes -= share->bytes;
    intake->has_large_body &= !share->is_large;
    *share = (IntakeShare){.address = share->address};
}
