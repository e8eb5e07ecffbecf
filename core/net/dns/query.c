/* Reads a DNS query (RFC 1035, with RFC 6891's sizes). */
#include "net/dns/query.h"

#include <ctype.h>

enum {
    FLAG_ANSWER = 0x8000,
    OPCODE_MASK = 0x7800,
    POINTER_MARK = 0xc0,
    PLAIN_UDP_BYTES = 512,
    /* Larger ones may be cut into fragments on the way. */
    MOST_UDP_BYTES = 1232,
};

static bool read_question(ByteReader *reader, DnsQuery *query, Strings *labels)
{
    const char *start = reader->at;
    size_t size = 1;
    for (size_t length; (length = (size_t)bytes_read_number(reader, 1)); size += 1 + length) {
        const char *bytes = bytes_read(reader, length);
        if (reader->overrun || length > DNS_LABEL_BYTES || size + 1 + length > DNS_NAME_BYTES)
            return false;
        char *label = xmemdup(bytes, length);
        for (size_t at = 0; at < length; at++) /* No name that orch knows has a NUL or a space. */
            label[at] = (char)(label[at] ? tolower((unsigned char)label[at]) : ' ');
        vec_push(labels, label);
        query->domain_at = size - 1;
    }
    query->type = (uint16_t)bytes_read_number(reader, 2);
    uint64_t class = bytes_read_number(reader, 2);
    if (reader->overrun)
        return false;
    if (class != DNS_CLASS_IN && class != DNS_ANY)
        query->code = DNS_REFUSED;
    query->question_size = size + 4;
    memcpy(query->question, start, query->question_size);
    return true;
}

bool dns_record_read(ByteReader *reader, DnsRecord *record)
{
    size_t length;
    while ((length = (size_t)bytes_read_number(reader, 1)) && length <= DNS_LABEL_BYTES)
        bytes_read(reader, length);
    if (length && length < POINTER_MARK)
        return false;
    bytes_read(reader, length ? 1 : 0);
    record->type = (uint16_t)bytes_read_number(reader, 2);
    record->class = (uint16_t)bytes_read_number(reader, 2);
    record->ttl = (uint32_t)bytes_read_number(reader, 4);
    record->size = (size_t)bytes_read_number(reader, 2);
    record->data = bytes_read(reader, record->size);
    return !reader->overrun;
}

/* Of the records that follow the question, only EDNS's matters. */
static bool read_record(ByteReader *reader, DnsQuery *query)
{
    DnsRecord record;
    if (!dns_record_read(reader, &record) || (record.type == DNS_OPT && query->has_edns))
        return false;
    if (record.type == DNS_OPT) {
        query->has_edns = true;
        query->most_udp_bytes = MIN(MAX((size_t)record.class, PLAIN_UDP_BYTES), MOST_UDP_BYTES);
        if (record.ttl >> 16 & 0xff) /* the version */
            query->code = DNS_BAD_VERSION;
    }
    return true;
}

static DnsCode read_address(const char *hex, DnsQuery *query)
{
    size_t length = strlen(hex);
    if ((length != 8 && length != 32) || strspn(hex, "0123456789abcdef") != length)
        return DNS_NO_SUCH_NAME;
    for (; *hex; hex += 2)
        query->address[query->address_size++] = (uint8_t)(hex_digit(hex[0]) * 16 + hex_digit(hex[1]));
    return DNS_NO_ERROR;
}

static void copy_label(char *to, const char *label)
{
    memcpy(to, label, strlen(label) + 1);
}

/* [TAG.]NAME, or as in RFC 2782, _NAME._TAG. */
static void read_service(char *const *labels, size_t count, DnsQuery *query)
{
    if (count == 2 && labels[0][0] == '_' && labels[1][0] == '_' && labels[0][1]) {
        copy_label(query->service, labels[0] + 1);
        if (!text_equal(labels[1], "_tcp") && !text_equal(labels[1], "_udp"))
            copy_label(query->tag, labels[1] + 1);
    } else if (count > 1 || (count && labels[0][0] != '_')) {
        AUTO_FREE char *tag = strings_join(&(Strings){(char **)labels, .count = count - 1}, ".");
        copy_label(query->service, labels[count - 1]);
        copy_label(query->tag, tag);
    }
}

/* SERVICE.service[.NAMESPACE.ns][.DATACENTER[.dc]].DOMAIN, NODE.node[.DATACENTER[.dc]].DOMAIN, or HEX.addr.DOMAIN. */
static DnsCode read_name(const Strings *name, DnsQuery *query)
{
    char *const *labels = name->items;
    size_t end = name->count;
    query->is_foreign = !end || !(text_equal(labels[end - 1], "consul") || text_equal(labels[end - 1], "orch"));
    if (query->is_foreign)
        return DNS_REFUSED;
    if (--end == 2 && text_equal(labels[1], "addr"))
        return read_address(labels[0], query);
    if (end >= 3 && text_equal(labels[end - 1], "dc") && !text_equal(labels[end - 2], "service")) {
        copy_label(query->datacenter, labels[end - 2]);
        end -= 2;
    } else if (end >= 2 && !text_equal(labels[end - 1], "service") &&
               (text_equal(labels[end - 2], "service") || text_equal(labels[end - 2], "ns") ||
                (end >= 3 && text_equal(labels[end - 2], "node") && !text_equal(labels[end - 1], "ns")))) {
        copy_label(query->datacenter, labels[--end]);
    }
    if (end && text_equal(labels[end - 1], "node")) {
        AUTO_FREE char *node = strings_join(&(Strings){(char **)labels, .count = end - 1}, ".");
        copy_label(query->node, node);
        return DNS_NO_ERROR;
    }
    if (end >= 3 && text_equal(labels[end - 1], "ns")) {
        copy_label(query->namespace_name, labels[end - 2]);
        end -= 2;
    }
    if (end && text_equal(labels[end - 1], "service")) {
        read_service(labels, end - 1, query);
        return DNS_NO_ERROR;
    }
    /* A resolver that asks label by label must not be told that there is nothing below these. */
    return name->count <= 3 || strings_contain(name, "ns") ? DNS_NO_ERROR : DNS_NO_SUCH_NAME;
}

bool dns_query_read(const void *data, size_t size, DnsQuery *query)
{
    ByteReader reader = {.at = data, .left = size};
    *query = (DnsQuery){.most_udp_bytes = PLAIN_UDP_BYTES};
    query->id = (uint16_t)bytes_read_number(&reader, 2);
    query->flags = (uint16_t)bytes_read_number(&reader, 2);
    uint64_t questions = bytes_read_number(&reader, 2), records = 0;
    for (int section = 0; section < 3; section++)
        records += bytes_read_number(&reader, 2);
    if (reader.overrun || query->flags & FLAG_ANSWER)
        return false;

    AUTO_STRINGS Strings labels = {0};
    bool is_whole = questions == 1 && read_question(&reader, query, &labels);
    for (; is_whole && records > 0; records--)
        is_whole = read_record(&reader, query);
    if (query->flags & OPCODE_MASK)
        query->code = DNS_NOT_IMPLEMENTED;
    else if (!is_whole)
        query->code = DNS_FORMAT_ERROR;
    else if (!query->code)
        query->code = read_name(&labels, query);
    return true;
}

void dns_query_write(Buf *out, const DnsQuery *like, const void *name, size_t size)
{
    const uint16_t header[] = {like->id, like->flags, 1, 0, 0, 0};
    for (size_t at = 0; at < COUNT_OF(header); at++)
        buf_add_number(out, header[at], 2);
    buf_add(out, name, size);
    buf_add_number(out, like->type, 2);
    buf_add_number(out, DNS_CLASS_IN, 2);
}

bool dns_query_follow(const DnsQuery *query, const char *alias, DnsQuery *next)
{
    AUTO_BUF Buf name = {0}, message = {0};
    if (!dns_name_write(&name, alias))
        return false;
    dns_query_write(&message, query, name.data, name.size);
    return dns_query_read(message.data, message.size, next) && !next->code;
}

bool dns_name_write(Buf *out, const char *name)
{
    size_t before = out->size;
    AUTO_STRINGS Strings labels = strings_split(name, '.');
    VEC_EACH (label, &labels) {
        if (strlen(label) > DNS_LABEL_BYTES)
            return false;
        buf_add_number(out, strlen(label), 1);
        buf_add_text(out, label);
    }
    buf_add_char(out, 0);
    return labels.count && out->size - before <= DNS_NAME_BYTES;
}
