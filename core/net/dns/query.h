/* Reads a DNS query, and what its name asks of the registry. Pure. */
#pragma once

#include "base/data/text.h"
#include "base/os/net.h"

enum {
    DNS_HEADER_BYTES = 12,
    DNS_NAME_BYTES = 255,
    DNS_LABEL_BYTES = 63,
    DNS_CLASS_IN = 1,
};

typedef enum {
    DNS_A = 1,
    DNS_CNAME = 5,
    DNS_SOA = 6,
    DNS_AAAA = 28,
    DNS_SRV = 33,
    DNS_OPT = 41,
    DNS_ANY = 255,
} DnsType;

typedef enum {
    DNS_NO_ERROR = 0,
    DNS_FORMAT_ERROR = 1,
    DNS_SERVER_FAILURE = 2,
    DNS_NO_SUCH_NAME = 3,
    DNS_NOT_IMPLEMENTED = 4,
    DNS_REFUSED = 5,
    DNS_BAD_VERSION = 16,
} DnsCode;

typedef struct {
    uint16_t id, flags, type;
    uint8_t question[DNS_NAME_BYTES + 4]; /* as it was sent, to be sent back */
    size_t question_size;                 /* 0 if it could not be read */
    size_t domain_at;                     /* where in it the last label begins */
    bool has_edns;
    size_t most_udp_bytes;

    DnsCode code; /* other than DNS_NO_ERROR if that is the whole answer */
    /* In lower case, and empty where the name does not say. A name with neither service nor address has no records. */
    char service[DNS_LABEL_BYTES + 1], namespace_name[DNS_LABEL_BYTES + 1], datacenter[DNS_LABEL_BYTES + 1];
    char tag[DNS_NAME_BYTES + 1];
    uint8_t address[16]; /* of a name HEX.addr, which is what SRV records point to */
    size_t address_size;
} DnsQuery;

/* False for what is not worth an answer: a scrap, or itself an answer. */
bool dns_query_read(const void *data, size_t size, DnsQuery *query);
