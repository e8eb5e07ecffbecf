/* Functions on numbers. */
#include <math.h>

#include "lang/hcl/functions.h"
#include "lang/hcl/number.h"

static const HclValue *run_abs(Call *call)
{
    const HclValue *number = call->arguments[0];
    return hcl_number_sign(number) < 0 ? hcl_number_calculate(call->hcl, '-', &hcl_number_type, number) : number;
}

static const HclValue *run_round(Call *call)
{
    const HclValue *whole = hcl_number_round(call->hcl, call->arguments[0], call_is(call, "ceil"));
    return whole ? whole : call_fail(call, "the result is out of range");
}

static const HclValue *run_extreme(Call *call)
{
    const HclValue *best = call->arguments[0];
    for (size_t i = 1; i < call->count; i++)
        if ((hcl_number_compare(call->arguments[i], best) > 0) == call_is(call, "max"))
            best = call->arguments[i];
    return best;
}

static const HclValue *run_power(Call *call)
{
    double first = hcl_number_to_double(call->arguments[0]), second = hcl_number_to_double(call->arguments[1]);
    const HclValue *result =
        hcl_number_from_double(call->hcl, call_is(call, "pow") ? pow(first, second) : log(first) / log(second));
    return result ? result : call_fail(call, "%g and %g give no finite number", first, second);
}

static const HclValue *run_parseint(Call *call)
{
    if (call_int(call, 1) < 2 || call_int(call, 1) > 62)
        return call_fail(call, "the base must be from 2 to 62");
    int base = (int)call_int(call, 1);
    const HclValue *number = hcl_number_parse_whole(call->hcl, call_text(call, 0), base);
    return number ? number : call_fail(call, "\"%s\" is not a whole number in base %d", call_text(call, 0), base);
}

static const HclValue *run_signum(Call *call)
{
    return hcl_int(call->hcl, hcl_number_sign(call->arguments[0]));
}

enum {
    LONGEST_RANGE = 1024
};

static const HclValue *run_range(Call *call)
{
    if (call->count > 3)
        return call_fail(call, "takes at most 3 arguments: a start, a limit and a step");
    const HclValue *at = call->count > 1 ? call->arguments[0] : &hcl_number_type,
                   *limit = call->arguments[call->count > 1];
    int direction = COMPARE(hcl_number_compare(limit, at), 0);
    const HclValue *step = call->count == 3 ? call->arguments[2] : hcl_int(call->hcl, direction ? direction : 1);
    if (!hcl_number_sign(step) || hcl_number_sign(step) == -direction)
        return call_fail(call, "the step must lead from the start towards the limit");
    AUTO_VEC HclValues numbers = {0};
    for (; at && hcl_number_compare(limit, at) * direction > 0; at = hcl_number_calculate(call->hcl, '+', at, step)) {
        if (numbers.count == LONGEST_RANGE)
            return call_fail(call, "gives more than the limit of %d numbers", LONGEST_RANGE);
        vec_push(&numbers, at);
    }
    return hcl_sequence(call->hcl, HCL_LIST, numbers.items, numbers.count);
}

const Function number_functions[] = {
    {"abs", "n", run_abs},
    {"ceil", "n", run_round},
    {"floor", "n", run_round},
    {"log", "nn", run_power},
    {"max", "nn*", run_extreme},
    {"min", "nn*", run_extreme},
    {"parseint", "si", run_parseint},
    {"pow", "nn", run_power},
    {"range", "nn*", run_range},
    {"signum", "n", run_signum},
    {0},
};
