/* Writes the answer to a DNS query. Pure. */
#pragma once

#include "model/cluster/registration.h"
#include "net/dns/query.h"

/* Appends at most `limit` bytes, which is at least 512; what does not fit is marked as cut off. `instances` are those
 * that the query asks for, and are given in their order. */
void dns_answer_write(Buf *out, const DnsQuery *query, const Registrations *instances, size_t limit);
