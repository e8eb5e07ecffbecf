/* Counts arriving bodies. */
#include "http/intake.h"

#include "http/carrier.h"

enum {
    /* One body that is larger than usual comes on top. */
    MAX_ARRIVING_BYTES = 512 << 20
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
    return intake->bytes <= MAX_ARRIVING_BYTES;
}

void intake_release(Intake *intake, IntakeShare *share)
{
    intake->bytes -= share->bytes;
    intake->has_large_body &= !share->is_large;
    *share = (IntakeShare){0};
}
