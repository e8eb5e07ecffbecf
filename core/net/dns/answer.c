/* Writes the answer to a DNS query. Nothing may be cached, since an instance can fall sick at any moment. */
#include "net/dns/answer.h"

#include <arpa/inet.h>
#include <strings.h>

#include "base/data/bytes.h"
#include "base/data/hash.h"

enum {
    FLAG_ANSWER = 0x8000,
    FLAG_AUTHORITATIVE = 0x0400,
    FLAG_TRUNCATED = 0x0200,
    FLAGS_ECHOED = 0x7900, /* the opcode, and the wish for recursion */
    POINTER_MARK = 0xc000,
    OPT_BYTES = 11,
    RECORD_HEAD_BYTES = 10,
    MOST_INSTANCES = 1000,
    MOST_ALIASES = 8, /* that one answer follows */
    ANSWER_COUNT_AT = 6,
};

typedef struct {
    const DnsRegistry *registry;
    Buf records;
    size_t room;
    bool is_full;
    Hash followed; /* the aliases */
} Message;

/* What is known of one name: the question's, or an alias. */
typedef struct {
    Message *message;
    const DnsQuery *query;
    const Buf *name; /* NULL for the question's */

    /* The first `drawn` are those chosen so far. Only as many are drawn as are needed, since there may be very many. */
    Registrations instances;
    size_t drawn;
} Answer;

static Answer answer_start(Message *message, const DnsQuery *query, const Buf *name)
{
    Answer answer = {message, query, .name = name};
    if (dns_query_needs_state(query))
        message->registry->find(message->registry->context, query, &answer.instances);
    return answer;
}

static void answer_free(Answer *answer)
{
    vec_free(&answer->instances);
}

static bool is_meant(const DnsQuery *query, const Registration *instance)
{
    if (instance->status == CHECK_CRITICAL ||
        (*query->datacenter && strcasecmp(text_or_empty(instance->datacenter), query->datacenter) != 0))
        return false;
    for (size_t at = 0; *query->tag && at < instance->tags.count; at++)
        if (strcasecmp(instance->tags.items[at], query->tag) == 0)
            return true;
    return !*query->tag;
}

/* NULL past the last. The position is at most `drawn`. */
static const Registration *instance_at(Answer *answer, size_t position)
{
    Registrations *all = &answer->instances;
    while (position == answer->drawn && position < MIN(all->count, MOST_INSTANCES)) {
        size_t chosen =
            position + (size_t)random_below(answer->message->registry->random, (int64_t)(all->count - position));
        Registration *instance = all->items[chosen];
        bool is_kept = is_meant(answer->query, instance);
        size_t other = is_kept ? answer->drawn++ : --all->count;
        all->items[chosen] = all->items[other];
        all->items[other] = instance;
    }
    return position < answer->drawn ? all->items[position] : NULL;
}

/* Declares `instance` as each, until the answer is full. */
#define EACH_INSTANCE(instance, answer)                                                                                \
    for (size_t at_ = 0, on_ = 1; on_; on_ = 0)                                                                        \
        for (const Registration *instance; !(answer)->message->is_full && (instance = instance_at(answer, at_)); at_++)

static void add_pointer(Buf *out, size_t into_question)
{
    buf_add_number(out, POINTER_MARK | (DNS_HEADER_BYTES + into_question), 2);
}

static void add_label(Buf *out, const char *label)
{
    buf_add_number(out, strlen(label), 1);
    buf_add_text(out, label);
}

/* With NULL for the name, the question's. Returns whether it fitted. */
static bool add_record(Message *message, const Buf *name, DnsType type, const void *data, size_t size)
{
    Buf *out = &message->records;
    message->is_full |= out->size + (name ? name->size : 2) + RECORD_HEAD_BYTES + size > message->room;
    if (message->is_full)
        return false;
    if (name)
        buf_add(out, name->data, name->size);
    else
        add_pointer(out, 0);
    buf_add_number(out, type, 2);
    buf_add_number(out, DNS_CLASS_IN, 2);
    buf_add_number(out, 0, 4);
    buf_add_number(out, size, 2);
    buf_add(out, data, size);
    return true;
}

/* Its size, or 0 for what is no IP address. */
static size_t ip_parse(const char *text, uint8_t bytes[16])
{
    return inet_pton(AF_INET, text_or_empty(text), bytes) == 1    ? 4
           : inet_pton(AF_INET6, text_or_empty(text), bytes) == 1 ? 16
                                                                  : 0;
}

static DnsType ip_type(size_t size)
{
    return size == 4 ? DNS_A : DNS_AAAA;
}

/* The name under which an instance's address is found, with no pointer, as RFC 2782 wants. False if it has none. */
static bool add_host(Buf *out, const DnsQuery *query, const char *address)
{
    uint8_t ip[16];
    size_t ip_size = ip_parse(address, ip);
    if (!ip_size)
        return dns_name_write(out, address);
    const uint8_t *domain = query->question + query->domain_at;
    buf_add_number(out, 2 * ip_size, 1);
    hex_encode(out, ip, ip_size);
    add_label(out, "addr");
    buf_add(out, domain, 1U + domain[0]);
    buf_add_char(out, 0);
    return true;
}

static size_t add_answers(Answer *answer);

/* The records of the given type that an alias within the zone has. Each is followed once, which ends a loop. */
static size_t follow(Answer *from, const char *alias, DnsType type)
{
    Message *message = from->message;
    DnsQuery query;
    AUTO_BUF Buf name = {0};
    if (message->followed.count == MOST_ALIASES || !dns_query_follow(from->query, alias, &query) ||
        !dns_name_write(&name, alias) || hash_put_text(&message->followed, alias, message))
        return 0;
    query.type = (uint16_t)type;
    CLEANUP(answer_free) Answer answer = answer_start(message, &query, &name);
    return add_answers(&answer);
}

static size_t add_services(Answer *answer)
{
    size_t count = 0;
    EACH_INSTANCE(instance, answer)
    {
        AUTO_BUF Buf data = {0};
        buf_add_number(&data, 1, 2); /* the priority */
        buf_add_number(&data, (uint64_t)MIN(MAX(instance->weight, 1), UINT16_MAX), 2);
        buf_add_number(&data, (uint16_t)instance->port, 2);
        if (add_host(&data, answer->query, instance->address))
            count += add_record(answer->message, answer->name, DNS_SRV, data.data, data.size);
    }
    return count;
}

/* Each address once: under the name that is asked for, or `as_extras` under those that SRV records give. */
static size_t add_addresses(Answer *answer, bool as_extras)
{
    AUTO_HASH Hash seen = {0}, spellings = {0};
    size_t count = 0;
    EACH_INSTANCE(instance, answer)
    {
        if (hash_put_text(&spellings, text_or_empty(instance->address), answer))
            continue;
        uint8_t ip[16];
        size_t size = ip_parse(instance->address, ip);
        bool is_wanted = as_extras || answer->query->type == DNS_ANY || answer->query->type == ip_type(size);
        AUTO_BUF Buf name = {0};
        if (!size && as_extras)
            count += follow(answer, text_or_empty(instance->address), DNS_ANY);
        if (size && is_wanted && !hash_put(&seen, ip, size, answer) &&
            (!as_extras || add_host(&name, answer->query, instance->address)))
            count += add_record(answer->message, as_extras ? &name : answer->name, ip_type(size), ip, size);
    }
    return count;
}

/* An alias excludes every other record, so it is given only where no instance has an IP address. */
static size_t add_alias(Answer *answer)
{
    uint8_t ip[16];
    EACH_INSTANCE(instance, answer)
    if (ip_parse(instance->address, ip))
        return 0;
    AUTO_BUF Buf host = {0};
    const char *alias = answer->drawn ? text_or_empty(instance_at(answer, 0)->address) : "";
    if (!dns_name_write(&host, alias) || !add_record(answer->message, answer->name, DNS_CNAME, host.data, host.size))
        return 0;
    DnsType type = answer->query->type;
    return 1 + (type == DNS_A || type == DNS_AAAA || type == DNS_ANY ? follow(answer, alias, type) : 0);
}

/* Says for how long an absence may be cached. */
static size_t add_authority(Answer *answer)
{
    static const uint32_t numbers[] = {1, 3600, 600, 86400, 0}; /* serial, refresh, retry, expiry, and that time */
    AUTO_BUF Buf domain = {0}, data = {0};
    add_pointer(&domain, answer->query->domain_at);
    buf_add(&data, domain.data, domain.size);
    add_label(&data, "hostmaster");
    buf_add(&data, domain.data, domain.size);
    for (size_t at = 0; at < COUNT_OF(numbers); at++)
        buf_add_number(&data, numbers[at], 4);
    return add_record(answer->message, &domain, DNS_SOA, data.data, data.size);
}

static size_t add_answers(Answer *answer)
{
    const DnsQuery *query = answer->query;
    if (query->address_size)
        return (query->type == ip_type(query->address_size) || query->type == DNS_ANY) &&
               add_record(answer->message, answer->name, ip_type(query->address_size), query->address,
                          query->address_size);
    if (query->type == DNS_SRV)
        return *query->node ? 0 : add_services(answer);
    if (query->type == DNS_SOA && query->domain_at == 0)
        return add_authority(answer);
    return add_addresses(answer, false) ?: add_alias(answer);
}

void dns_answer_write(Buf *out, const DnsQuery *query, const DnsRegistry *registry, size_t limit)
{
    Message message = {registry, .room = limit - DNS_HEADER_BYTES - query->question_size - OPT_BYTES};
    CLEANUP(answer_free) Answer answer = answer_start(&message, query, NULL);
    DnsCode code = dns_query_needs_state(query) && !instance_at(&answer, 0) ? DNS_NO_SUCH_NAME : query->code;
    bool is_ours = code == DNS_NO_ERROR || code == DNS_NO_SUCH_NAME;

    size_t answers = code ? 0 : add_answers(&answer);
    bool is_cut = message.is_full;
    size_t authorities = is_ours && !answers ? add_authority(&answer) : 0;
    size_t extras = answers && query->type == DNS_SRV ? add_addresses(&answer, true) : 0;

    const size_t header[] = {query->id,
                             FLAG_ANSWER | (query->flags & FLAGS_ECHOED) | (is_ours ? FLAG_AUTHORITATIVE : 0) |
                                 (is_cut ? FLAG_TRUNCATED : 0) | (code & 0xf),
                             query->question_size > 0,
                             answers,
                             authorities,
                             extras + query->has_edns};
    for (size_t at = 0; at < COUNT_OF(header); at++)
        buf_add_number(out, header[at], 2);
    buf_add(out, query->question, query->question_size);
    buf_add(out, message.records.data, message.records.size);
    buf_free(&message.records);
    hash_free(&message.followed);
    if (!query->has_edns)
        return;
    buf_add_char(out, 0);
    buf_add_number(out, DNS_OPT, 2);
    buf_add_number(out, query->most_udp_bytes, 2);
    buf_add_number(out, (uint64_t)(code >> 4) << 24, 4);
    buf_add_number(out, 0, 2);
}

/* Leaves the reader at the first record, and gives the number of those that are answers. */
static size_t skip_question(ByteReader *reader, const Buf *message, size_t question_size)
{
    *reader = (ByteReader){.at = buf_text(message), .left = message->size};
    bytes_read(reader, ANSWER_COUNT_AT);
    size_t count = (size_t)bytes_read_number(reader, 2);
    bytes_read(reader, DNS_HEADER_BYTES - ANSWER_COUNT_AT - 2 + question_size);
    return reader->overrun ? 0 : count;
}

static bool ends_in_alias(const Buf *answer, const DnsQuery *query, DnsRecord *last, size_t *count)
{
    ByteReader reader;
    *last = (DnsRecord){0};
    *count = skip_question(&reader, answer, query->question_size);
    for (size_t at = 0; at < *count; at++)
        if (!dns_record_read(&reader, last))
            return false;
    return last->type == DNS_CNAME;
}

bool dns_answer_needs_more(const Buf *answer, const DnsQuery *query, Buf *next_query)
{
    DnsRecord alias;
    size_t count;
    if ((query->type != DNS_A && query->type != DNS_AAAA) || !ends_in_alias(answer, query, &alias, &count))
        return false;
    dns_query_write(next_query, query, alias.data, alias.size);
    DnsQuery next;
    return dns_query_read(next_query->data, next_query->size, &next) && next.is_foreign;
}

void dns_answer_complete(Buf *answer, const DnsQuery *query, const Buf *reply, size_t limit)
{
    DnsRecord alias, record;
    size_t count;
    if (!ends_in_alias(answer, query, &alias, &count))
        return;
    size_t alias_at = (size_t)(alias.data - answer->data), end = alias_at + alias.size;
    AUTO_BUF Buf name = {0}, whole = {0};
    buf_add_number(&name, POINTER_MARK | alias_at, 2);
    Message message = {.room = limit - MIN(answer->size, limit)};
    ByteReader reader;
    /* Other aliases on the way to the addresses are left out. */
    for (size_t left = skip_question(&reader, reply, alias.size + 4); left && dns_record_read(&reader, &record); left--)
        if (record.type == query->type && record.size == (record.type == DNS_A ? 4U : 16U))
            count += add_record(&message, &name, record.type, record.data, record.size);
    buf_add(&whole, answer->data, ANSWER_COUNT_AT);
    buf_add_number(&whole, count, 2);
    buf_add(&whole, answer->data + whole.size, end - whole.size);
    buf_add(&whole, message.records.data, message.records.size);
    buf_add(&whole, answer->data + end, answer->size - end);
    buf_free(&message.records);
    buf_resize(answer, 0);
    buf_add(answer, whole.data, whole.size);
}
