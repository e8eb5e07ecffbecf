/* Reads, prints and compares address ranges. */
#include "model/job/subnet.h"

#include <arpa/inet.h>

#include "base/data/text.h"
#include "base/data/units.h"

Error *subnet_parse(const char *text, Subnet *subnet)
{
    const char *slash = strchrnul(text, '/');
    AUTO_FREE char *address = xmemdup(text, (size_t)(slash - text));
    *subnet = (Subnet){.address_bits = strchr(address, ':') ? 128 : 32};
    int64_t prefix = -1;
    AUTO_ERROR Error *error = int_parse(slash + (*slash == '/'), &prefix);
    if (error || prefix < 0 || prefix > subnet->address_bits ||
        inet_pton(subnet->address_bits == 32 ? AF_INET : AF_INET6, address, subnet->bytes) != 1)
        return error_new(ERROR_INVALID, "\"%s\" is not an address range such as \"10.0.0.0/16\"", text);
    subnet->prefix_bits = (int)prefix;
    for (int bit = subnet->prefix_bits; bit < subnet->address_bits; bit++)
        subnet_set_bit(subnet, bit, false);
    return NULL;
}

AddressText subnet_address(const Subnet *subnet)
{
    AddressText address = {""};
    inet_ntop(subnet->address_bits == 32 ? AF_INET : AF_INET6, subnet->bytes, address.text, sizeof address.text);
    return address;
}

bool subnet_contains(const Subnet *outer, const Subnet *inner)
{
    bool inside = outer->address_bits == inner->address_bits;
    for (int bit = 0; inside && bit < outer->prefix_bits; bit++)
        inside = subnet_bit(outer, bit) == subnet_bit(inner, bit);
    return inside;
}
