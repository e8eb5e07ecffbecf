/* Metrics as the JSON of Nomad's /v1/metrics, or in the text format of Prometheus. */
#include "api/request/metrics_writer.h"

#include <math.h>
#include <time.h>

#include "base/data/text.h"
#include "base/data/units.h"

void metrics_begin(MetricsWriter *writer, int64_t now_ns)
{
    if (writer->prometheus)
        return;
    char stamp[64] = "";
    struct tm utc;
    if (gmtime_r(&(time_t){(time_t)(now_ns / SECOND)}, &utc))
        strftime(stamp, sizeof stamp, "%Y-%m-%d %H:%M:%S +0000 UTC", &utc);
    writer->json.out = &writer->out;
    json_begin_object(&writer->json);
    json_put_string(&writer->json, "Timestamp", stamp);
    json_put_array(&writer->json, "Points");
    json_end_array(&writer->json);
    json_put_array(&writer->json, "Samples");
    json_end_array(&writer->json);
    json_put_array(&writer->json, "Counters");
}

static void begin_gauges(MetricsWriter *writer)
{
    if (writer->in_gauges)
        return;
    writer->in_gauges = true;
    json_end_array(&writer->json);
    json_put_array(&writer->json, "Gauges");
}

static void add_json(MetricsWriter *writer, const Metric *metric, double value, const char *const *labels)
{
    JsonWriter *json = &writer->json;
    assert(!metric->counter || !writer->in_gauges);
    if (!metric->counter)
        begin_gauges(writer);
    json_begin_object(json);
    json_put_string(json, "Name", metric->name);
    json_put_float(json, metric->counter ? "Sum" : "Value", value);
    if (metric->counter)
        json_put_float(json, "Count", value);
    json_put_object(json, "Labels");
    if (writer->host)
        json_put_string(json, "host", writer->host);
    for (; labels[0]; labels += 2)
        if (labels[1])
            json_put_string(json, labels[0], labels[1]);
    json_end_object(json);
    json_end_object(json);
}

static void add_name(Buf *out, const char *before, const Metric *metric)
{
    buf_add_text(out, before);
    size_t start = out->size;
    buf_add_text(out, metric->name);
    for (size_t at = start; at < out->size; at++)
        if (out->data[at] == '.')
            out->data[at] = '_';
    if (metric->counter && !text_after(metric->name, "nomad."))
        buf_add_text(out, "_total");
}

static void add_label(Buf *out, const char *name, const char *value)
{
    if (!value)
        return;
    if (out->data[out->size - 1] != '{')
        buf_add_char(out, ',');
    buf_add_text(out, name);
    buf_add_text(out, "=\"");
    size_t plain = 0;
    while (value[plain] > '"' && value[plain] <= '~' && value[plain] != '\\')
        plain++;
    buf_add(out, value, plain);
    value += plain;
    for (size_t left = strlen(value), size; left; value += size, left -= size) {
        size = utf8_length(value, left);
        if (*value == '\n' || *value == '"' || *value == '\\')
            buf_printf(out, "\\%c", *value == '\n' ? 'n' : *value);
        else
            buf_add(out, size ? value : "?", MAX(size, 1U));
        size = MAX(size, 1U);
    }
    buf_add_char(out, '"');
}

static void add_prometheus(MetricsWriter *writer, const Metric *metric, double value, const char *const *labels)
{
    Buf *out = &writer->out;
    if (!text_equal(writer->last_name, metric->name)) {
        add_name(out, "# HELP ", metric);
        buf_printf(out, " %s\n", metric->help);
        add_name(out, "# TYPE ", metric);
        buf_add_text(out, metric->counter ? " counter\n" : " gauge\n");
    }
    writer->last_name = metric->name;
    add_name(out, "", metric);
    buf_add_char(out, '{');
    add_label(out, "host", writer->host);
    for (; labels[0]; labels += 2)
        add_label(out, labels[0], labels[1]);
    buf_add_text(out, "} ");
    /* Most are whole, and those are written several times as fast. */
    if (fabs(value) < 0x1p53 && value == trunc(value))
        json_write_int(&(JsonWriter){.out = out}, (int64_t)value);
    else
        buf_printf(out, "%.15g", value);
    buf_add_char(out, '\n');
}

void metrics_add_sample(MetricsWriter *writer, const Metric *metric, double value, const char *const *labels)
{
    (writer->prometheus ? add_prometheus : add_json)(writer, metric, value, labels);
}

void metrics_end(MetricsWriter *writer)
{
    if (writer->prometheus)
        return;
    begin_gauges(writer);
    json_end_array(&writer->json);
    json_end_object(&writer->json);
}
