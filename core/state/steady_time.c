/* The steps of the wall clock that a cluster has seen. */
#include "state/steady_time.h"

/* Rows that are older than all that are kept take the offset of the oldest. */
enum {
    STEPS_KEPT = 256
};

/* clang-format off */
const Type clock_step_type = TYPE(ClockStep,
    FIELD(ClockStep, index, INT, 1, NULL),
    FIELD(ClockStep, offset_ns, INT, 2, NULL));
/* clang-format on */

int64_t clock_steps_offset_at(const ClockSteps *steps, int64_t index)
{
    for (size_t at = steps->count; at-- > 0;)
        if (steps->items[at]->index <= index)
            return steps->items[at]->offset_ns;
    return steps->count == STEPS_KEPT ? steps->items[0]->offset_ns : 0;
}

void clock_steps_note(ClockSteps *steps, int64_t index, int64_t offset_ns)
{
    if (offset_ns == clock_steps_offset_at(steps, index))
        return;
    if (steps->count == STEPS_KEPT) {
        record_unref(steps->items[0]);
        vec_remove(steps, 0);
    }
    vec_push(steps, record_clone(&(ClockStep){RECORD_OF(clock_step_type), index, offset_ns}));
}
