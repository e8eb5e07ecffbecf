/* Writes the answer to a DNS query. Pure. */
#pragma once

#include "model/cluster/registration.h"
#include "net/dns/query.h"

/* Appends at most `limit` bytes, which is at least 512; what does not fit is marked as cut off. `instances` are all
 * those of the query's service, which it reorders. It gives those that the query means, in a random order, which
 * spreads the callers that take the first. */
void dns_answer_write(Buf *out, const DnsQuery *query, Registrations *instances, Random *random, size_t limit);
