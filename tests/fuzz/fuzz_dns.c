/* Whatever the query, the answer fits, and its header counts just the records that it has. */
#include "base/data/bytes.h"
#include "net/dns/answer.h"
#include "target.h"

enum {
    KINDS = 7
};

static void skip_name(ByteReader *reader)
{
    size_t length;
    while ((length = (size_t)bytes_read_number(reader, 1)) && length <= DNS_LABEL_BYTES)
        bytes_read(reader, length);
    bytes_read(reader, length ? 1 : 0);
}

static void require_whole(const Buf *answer)
{
    ByteReader reader = {.at = answer->data, .left = answer->size};
    bytes_read(&reader, 4);
    uint64_t questions = bytes_read_number(&reader, 2), records = 0;
    for (int section = 0; section < 3; section++)
        records += bytes_read_number(&reader, 2);
    for (; questions > 0; questions--) {
        skip_name(&reader);
        bytes_read(&reader, 4);
    }
    for (; records > 0; records--) {
        skip_name(&reader);
        bytes_read(&reader, 8);
        bytes_read(&reader, (size_t)bytes_read_number(&reader, 2));
    }
    assert(!reader.overrun && !reader.left);
}

static void find(void *all, const DnsQuery *query, Registrations *found)
{
    Registration *instances = all;
    for (size_t at = 0; at < query->id % 64U; at++)
        vec_push(found, &instances[(query->id / 64U + at) % KINDS]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    DnsQuery query;
    if (!dns_query_read(data, size, &query))
        return 0;
    /* A job can give any text as an address. */
    AUTO_FREE char *odd = xmemdup(data + DNS_HEADER_BYTES, size - DNS_HEADER_BYTES);
    Registration instances[KINDS] = {{.address = odd},
                                     {.address = "10.0.0.1"},
                                     {.address = "fd00::1"},
                                     {.address = "db.example"},
                                     {.address = "a.service.consul"},
                                     {.address = "n.node.orch"},
                                     {.address = ""}};
    AUTO_BUF Buf answer = {0}, next_query = {0};
    dns_answer_write(&answer, &query, &(DnsRegistry){find, instances, &(Random){query.id}}, query.most_udp_bytes);
    /* A resolver can reply anything. */
    size_t used = DNS_HEADER_BYTES + query.question_size;
    if (dns_answer_needs_more(&answer, &query, &next_query))
        dns_answer_complete(&answer, &query, &(Buf){.data = (char *)data + used, .size = size - used},
                            query.most_udp_bytes);
    assert(answer.size <= query.most_udp_bytes && memcmp(answer.data, data, 2) == 0);
    require_whole(&answer);
    assert(!dns_query_read(answer.data, answer.size, &query));
    return 0;
}
