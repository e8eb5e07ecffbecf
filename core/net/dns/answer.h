/* Writes the answer to a DNS query. Pure. */
#pragma once

#include "model/cluster/registration.h"
#include "net/dns/query.h"

typedef struct {
    /* Adds all the instances of the query's service, or one with the address of its node. They are borrowed. */
    void (*find)(void *context, const DnsQuery *query, Registrations *instances);
    void *context;
    Random *random;
} DnsRegistry;

/* Appends at most `limit` bytes, which is at least 512; what does not fit is marked as cut off. It gives the instances
 * that the query means in a random order, which spreads the callers that take the first. The registry may be NULL
 * unless dns_query_needs_state. */
void dns_answer_write(Buf *out, const DnsQuery *query, const DnsRegistry *registry, size_t limit);

/* If such an answer ends in an alias in another zone, writes the query for that one's addresses. */
bool dns_answer_needs_more(const Buf *answer, const DnsQuery *query, Buf *next_query);
/* Adds the addresses that a resolver's reply to that has, as far as they fit. */
void dns_answer_complete(Buf *answer, const DnsQuery *query, const Buf *reply, size_t limit);
