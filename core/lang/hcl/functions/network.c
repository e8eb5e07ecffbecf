/* Functions on address ranges. */
#include <inttypes.h>

#include "lang/hcl/functions.h"
#include "model/job/subnet.h"

enum {
    ADDRESS_STEPS = 30
};

static bool read_subnet(Call *call, Subnet *subnet)
{
    AUTO_ERROR Error *error = subnet_parse(call_text(call, 0), subnet);
    return error ? call_fail(call, "%s", error->message) != NULL : hcl_spend(call->hcl, ADDRESS_STEPS * call->count);
}

/* Writes a number into the bits from the prefix up to `end`. A negative one counts back from the last. */
static bool set_number(Subnet *subnet, int end, int64_t number)
{
    for (int bit = end - 1; bit >= subnet->prefix_bits; bit--, number >>= 1)
        subnet_set_bit(subnet, bit, number & 1);
    return number == 0 || number == -1;
}

static const HclValue *subnet_string(Call *call, const Subnet *subnet, int prefix_bits)
{
    return hcl_text(call->hcl, hcl_printf(call->hcl, "%s/%d", subnet_address(subnet).text, prefix_bits));
}

static const HclValue *run_cidrhost(Call *call)
{
    Subnet subnet;
    if (!read_subnet(call, &subnet))
        return NULL;
    if (!set_number(&subnet, subnet.address_bits, call_int(call, 1)))
        return call_fail(call, "%s has no host number %" PRId64, call_text(call, 0), call_int(call, 1));
    return hcl_text(call->hcl, subnet_address(&subnet).text);
}

static const HclValue *run_cidrnetmask(Call *call)
{
    Subnet subnet;
    if (!read_subnet(call, &subnet))
        return NULL;
    for (int bit = 0; bit < subnet.prefix_bits; bit++)
        subnet_set_bit(&subnet, bit, true);
    return hcl_text(call->hcl, subnet_address(&subnet).text);
}

/* The prefix length after adding an argument's bits, or -1. */
static int longer_prefix(Call *call, const Subnet *subnet, size_t position, int fewest_bits)
{
    int64_t added = call_int(call, position);
    if (added >= fewest_bits && added <= subnet->address_bits - subnet->prefix_bits)
        return subnet->prefix_bits + (int)added;
    call_fail(call, "%s cannot be lengthened by %" PRId64 " bits", call_text(call, 0), added);
    return -1;
}

static const HclValue *run_cidrsubnet(Call *call)
{
    Subnet subnet;
    int prefix_bits = read_subnet(call, &subnet) ? longer_prefix(call, &subnet, 1, 0) : -1;
    if (prefix_bits < 0)
        return NULL;
    if (call_int(call, 2) < 0 || !set_number(&subnet, prefix_bits, call_int(call, 2)))
        return call_fail(call, "%" PRId64 " bits cannot hold the number %" PRId64, call_int(call, 1),
                         call_int(call, 2));
    return subnet_string(call, &subnet, prefix_bits);
}

/* From the last address of one range to the start of the next with this prefix. False past the outer range. */
static bool advance(Subnet *subnet, int prefix_bits)
{
    int bit = prefix_bits - 1;
    while (bit >= subnet->prefix_bits && subnet_bit(subnet, bit))
        bit--;
    if (bit < subnet->prefix_bits)
        return false;
    for (int lower = bit; lower < subnet->address_bits; lower++)
        subnet_set_bit(subnet, lower, lower == bit);
    return true;
}

static const HclValue *run_cidrsubnets(Call *call)
{
    Subnet subnet;
    if (!read_subnet(call, &subnet))
        return NULL;
    AUTO_VEC HclValues ranges = {0};
    for (size_t i = 1; i < call->count; i++) {
        int prefix_bits = longer_prefix(call, &subnet, i, 1);
        if (prefix_bits < 0)
            return NULL;
        if (i > 1 && !advance(&subnet, prefix_bits))
            return call_fail(call, "%s has no room left for range number %zu", call_text(call, 0), i);
        vec_push(&ranges, subnet_string(call, &subnet, prefix_bits));
        for (int bit = prefix_bits; bit < subnet.address_bits; bit++)
            subnet_set_bit(&subnet, bit, true);
    }
    return hcl_sequence(call->hcl, HCL_LIST, ranges.items, ranges.count);
}

const Function network_functions[] = {
    {"cidrhost", "si", run_cidrhost},
    {"cidrnetmask", "s", run_cidrnetmask},
    {"cidrsubnet", "sii", run_cidrsubnet},
    {"cidrsubnets", "si*", run_cidrsubnets},
    {0},
};
