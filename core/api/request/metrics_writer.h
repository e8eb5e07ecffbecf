/* Writes metrics in either of their two forms. Counters come before gauges, and the samples of a metric together. */
#pragma once

#include "base/data/json_writer.h"

typedef struct {
    const char *name; /* with dots, which Prometheus gets as underscores */
    const char *help;
    bool counter;
} Metric;

typedef struct {
    Buf out; /* the caller may take what is in it at any time */
    bool prometheus;
    const char *host; /* a label for every sample, or NULL */

    JsonWriter json;
    const char *last_name;
    bool in_gauges;
} MetricsWriter;

void metrics_begin(MetricsWriter *writer, int64_t now_ns);
/* `labels` is names and values in turn, ending with NULL. A label whose value is NULL is left out. */
void metrics_add_sample(MetricsWriter *writer, const Metric *metric, double value, const char *const *labels);
#define metrics_add(writer, metric, value, ...)                                                                        \
    metrics_add_sample(writer, metric, (double)(value), (const char *const[]){__VA_ARGS__, NULL})
void metrics_end(MetricsWriter *writer);
