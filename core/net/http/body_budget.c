/* Counts the bytes of bodies. */
#include "net/http/body_budget.h"

#include "net/http/transport.h"

enum {
    /* One body that is larger than usual comes on top. */
    MOST_BYTES = 512 << 20,
    MOST_BYTES_PER_ADDRESS = MOST_BYTES / 2,
    /* These always fit, so that large ones cannot keep every write out. The limit on connections bounds them. */
    SMALL_BODY_BYTES = 64 << 10,
};

bool body_budget_claim(BodyBudget *body_budget, BodyBudgetShare *share, size_t size)
{
    if (share->is_large)
        return true;
    if (share->bytes + size > EXCHANGE_MAX_BODY_BYTES) {
        share->is_large = !body_budget->has_large_body;
        body_budget->has_large_body = true;
        return share->is_large;
    }
    body_budget->bytes += size;
    share->bytes += size;
    int64_t of_address = tally_change(&body_budget->by_address, share->address, (int64_t)size);
    return share->bytes <= SMALL_BODY_BYTES ||
           (body_budget->bytes <= MOST_BYTES && of_address <= MOST_BYTES_PER_ADDRESS);
}

void body_budget_release(BodyBudget *body_budget, BodyBudgetShare *share)
{
    if (share->bytes)
        tally_change(&body_budget->by_address, share->address, -(int64_t)share->bytes);
    body_budget->bytes -= share->bytes;
    body_budget->has_large_body &= !share->is_large;
    *share = (BodyBudgetShare){.address = share->address};
}
