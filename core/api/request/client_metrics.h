/* A client's part of /v1/metrics. */
#pragma once

#include "api/request/metrics_writer.h"
#include "client/meter.h"

/* How often each task that the node still keeps has started, failed and so on. */
void client_metrics_add_counters(MetricsWriter *out, const Client *client);
/* What the node has given to allocations. */
void client_metrics_add_allocated(MetricsWriter *out, const Client *client);
void client_metrics_add_usage(MetricsWriter *out, const Client *client, const MeterReading *reading);
