/* Writes metrics in either of their two forms. Counters come before gauges, and the samples of a metric together. */
#pragma once

#include "base/data/json_writer.h"

typedef struct {
    const char *name; /* with dots, which Prometheus gets as underscores */
    const char *help;
    bool counter; /* Prometheus gets its name with "_total", unless it is one of Nomad's, which have none */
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

/* For a writer named `out`. These take a name, a line of help, a value, and labels or NULL. */
#define GAUGE(name, help, ...) metrics_add(out, (&(Metric){name, help, false}), __VA_ARGS__)
#define COUNTER(name, help, ...) metrics_add(out, (&(Metric){name, help, true}), __VA_ARGS__)
