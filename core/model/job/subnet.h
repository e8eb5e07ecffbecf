/* IPv4 and IPv6 address ranges in CIDR notation. */
#pragma once

#include "base/data/error.h"

typedef struct {
    uint8_t bytes[16];
    int address_bits; /* 32 or 128 */
    int prefix_bits;
} Subnet;

typedef struct {
    char text[48];
} AddressText;

/* Such as "10.0.0.0/8". Bits past the prefix are cleared. */
MUST_USE Error *subnet_parse(const char *text, Subnet *subnet);
/* The address alone. */
AddressText subnet_address(const Subnet *subnet);
bool subnet_contains(const Subnet *outer, const Subnet *inner);

/* Bits are counted from the highest, which is 0. */
static inline bool subnet_bit(const Subnet *subnet, int position)
{
    return subnet->bytes[position / 8] & 0x80 >> position % 8;
}

static inline void subnet_set_bit(Subnet *subnet, int position, bool on)
{
    if (subnet_bit(subnet, position) != on)
        subnet->bytes[position / 8] ^= (uint8_t)(0x80 >> position % 8);
}
