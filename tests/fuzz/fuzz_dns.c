/* Whatever the query, the answer fits, and its header counts just the records that it has. */
#include "base/data/bytes.h"
#include "net/dns/answer.h"
#include "target.h"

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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    DnsQuery query;
    if (!dns_query_read(data, size, &query))
        return 0;
    /* A job can give any text as an address. */
    AUTO_FREE char *odd = xmemdup(data + DNS_HEADER_BYTES, size - DNS_HEADER_BYTES);
    char *addresses[] = {odd, "10.0.0.1", "fd00::1", "db.example", ""};
    Registration instances[COUNT_OF(addresses)];
    AUTO_VEC Registrations list = {0};
    for (size_t at = 0; *query.service && at < query.id % 64U; at++) {
        size_t which = at % COUNT_OF(addresses);
        instances[which] = (Registration){.address = addresses[which]};
        vec_push(&list, &instances[which]);
    }
    AUTO_BUF Buf answer = {0};
    dns_answer_write(&answer, &query, &list, &(Random){query.id}, query.most_udp_bytes);
    assert(answer.size <= query.most_udp_bytes && memcmp(answer.data, data, 2) == 0);
    require_whole(&answer);
    assert(!dns_query_read(answer.data, answer.size, &query));
    return 0;
}
