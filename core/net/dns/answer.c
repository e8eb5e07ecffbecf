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
};

typedef struct {
    const DnsQuery *query;
    Buf records;
    size_t room;
    bool is_full;

    /* The first `drawn` are those chosen so far. Only as many are drawn as are needed, since there may be very many. */
    Registrations *instances;
    size_t drawn;
    Random *random;
} Answer;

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
    Registrations *all = answer->instances;
    while (position == answer->drawn && position < MIN(all->count, MOST_INSTANCES)) {
        size_t chosen = position + (size_t)random_below(answer->random, (int64_t)(all->count - position));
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
        for (const Registration *instance; !(answer)->is_full && (instance = instance_at(answer, at_)); at_++)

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
static bool add_record(Answer *answer, const Buf *name, DnsType type, const void *data, size_t size)
{
    Buf *out = &answer->records;
    answer->is_full |= out->size + (name ? name->size : 2) + RECORD_HEAD_BYTES + size > answer->room;
    if (answer->is_full)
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
    size_t ip_size = ip_parse(address, ip), before = out->size;
    if (ip_size) {
        const uint8_t *domain = query->question + query->domain_at;
        buf_add_number(out, 2 * ip_size, 1);
        hex_encode(out, ip, ip_size);
        add_label(out, "addr");
        buf_add(out, domain, 1U + domain[0]);
    } else {
        AUTO_STRINGS Strings labels = strings_split(address, '.');
        VEC_EACH (label, &labels) {
            if (strlen(label) > DNS_LABEL_BYTES)
                return false;
            add_label(out, label);
        }
    }
    buf_add_char(out, 0);
    return out->size - before > 1 && out->size - before <= DNS_NAME_BYTES;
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
            count += add_record(answer, NULL, DNS_SRV, data.data, data.size);
    }
    return count;
}

/* Each address once: under the question's name, or `as_extras` under those that SRV records give. */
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
        if (size && is_wanted && !hash_put(&seen, ip, size, answer) &&
            (!as_extras || add_host(&name, answer->query, instance->address)))
            count += add_record(answer, as_extras ? &name : NULL, ip_type(size), ip, size);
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
    return answer->drawn && add_host(&host, answer->query, instance_at(answer, 0)->address) &&
           add_record(answer, NULL, DNS_CNAME, host.data, host.size);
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
    return add_record(answer, &domain, DNS_SOA, data.data, data.size);
}

static size_t add_answers(Answer *answer)
{
    const DnsQuery *query = answer->query;
    if (query->address_size)
        return (query->type == ip_type(query->address_size) || query->type == DNS_ANY) &&
               add_record(answer, NULL, ip_type(query->address_size), query->address, query->address_size);
    if (query->type == DNS_SRV)
        return add_services(answer);
    if (query->type == DNS_SOA && query->domain_at == 0)
        return add_authority(answer);
    return add_addresses(answer, false) ?: add_alias(answer);
}

void dns_answer_write(Buf *out, const DnsQuery *query, Registrations *instances, Random *random, size_t limit)
{
    Answer answer = {query, .room = limit - DNS_HEADER_BYTES - query->question_size - OPT_BYTES, .instances = instances,
                     .random = random};
    DnsCode code = !query->code && *query->service && !instance_at(&answer, 0) ? DNS_NO_SUCH_NAME : query->code;
    bool is_ours = code == DNS_NO_ERROR || code == DNS_NO_SUCH_NAME;

    size_t answers = code ? 0 : add_answers(&answer);
    bool is_cut = answer.is_full;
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
    buf_add(out, answer.records.data, answer.records.size);
    buf_free(&answer.records);
    if (!query->has_edns)
        return;
    buf_add_char(out, 0);
    buf_add_number(out, DNS_OPT, 2);
    buf_add_number(out, query->most_udp_bytes, 2);
    buf_add_number(out, (uint64_t)(code >> 4) << 24, 4);
    buf_add_number(out, 0, 2);
}
