/* Reads a DNS query, and what its name asks of the registry. Pure. */
#pragma once

#include "base/data/bytes.h"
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

    DnsCode code;    /* other than DNS_NO_ERROR if that is the whole answer */
    bool is_foreign; /* it is refused only because the name is in another zone */
    /* In lower case, and empty where the name does not say. A name with no service, node or address has no records. */
    char service[DNS_LABEL_BYTES + 1], namespace_name[DNS_LABEL_BYTES + 1], datacenter[DNS_LABEL_BYTES + 1];
    char tag[DNS_NAME_BYTES + 1], node[DNS_NAME_BYTES + 1];
    uint8_t address[16]; /* of a name HEX.addr, which is what SRV records point to */
    size_t address_size;
} DnsQuery;

/* But for its name. */
typedef struct {
    uint16_t type, class;
    uint32_t ttl;
    const char *data;
    size_t size;
} DnsRecord;

bool dns_record_read(ByteReader *reader, DnsRecord *record);
/* False for what is not worth an answer: a scrap, or itself an answer. */
bool dns_query_read(const void *data, size_t size, DnsQuery *query);
/* Appends a name in labels. False for a text that is none. */
bool dns_name_write(Buf *out, const char *name);
/* Appends a query like this one, for a name that is in labels. */
void dns_query_write(Buf *out, const DnsQuery *like, const void *name, size_t size);
/* The query that a resolver would send next, if it were given this alias. False if that is not in orch's zones. */
bool dns_query_follow(const DnsQuery *query, const char *alias, DnsQuery *next);

/* Whether only the servers can answer it. */
static inline bool dns_query_needs_state(const DnsQuery *query)
{
    return !query->code && (*query->service || *query->node);
}
