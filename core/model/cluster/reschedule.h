/* When an allocation that failed is replaced. It follows from the allocation alone, so waiting changes nothing. */
#pragma once

#include "model/cluster/alloc.h"

#define NEVER INT64_MAX

/* For one that ended by itself: when to replace it, or NEVER. */
int64_t alloc_reschedule_time(const Alloc *alloc);
/* Gives the history of its replacement the attempts so far, and this one. */
void alloc_record_reschedule(const Alloc *alloc, int64_t now_ns, int64_t clock_offset_ns, AllocHistory *next);
