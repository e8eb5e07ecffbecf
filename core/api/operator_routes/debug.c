/* Routes that tell what an agent has been doing, for finding a fault. They give names and figures, and never the
 * content of a job or a variable. */
#include "api/request/route.h"
#include "base/loop/loop_latency.h"
#include "base/os/log.h"
#include "server/report.h"

static void put_loop(JsonWriter *json)
{
    const LoopLatency *turns = loop_latency();
    json_put_object(json, "Loop");
    json_put_int(json, "Turns", turns->count);
    json_put_int(json, "SlowTurns", turns->slow_count);
    json_put_array(json, "Slowest");
    for (const LoopIteration *turn = turns->slowest; turn < turns->slowest + SLOWEST_ITERATIONS && turn->ended_ns;
         turn++) {
        json_begin_object(json);
        json_put_string(json, "Ended", time_format(turn->ended_ns).text);
        json_put_float(json, "Seconds", (double)turn->length_ns / SECOND);
        json_put_float(json, "CPUSeconds", (double)turn->cpu_ns / SECOND);
        json_put_string(json, "LongestPart", turn->doing);
        json_put_float(json, "LongestPartSeconds", (double)turn->doing_ns / SECOND);
        json_end_object(json);
    }
    json_end_array(json);
    json_put_array(json, "Peaks");
    for (const LoopIteration *turn = turns->peaks; turn < turns->peaks + turns->peak_count; turn++) {
        json_begin_object(json);
        json_put_int(json, "Turn", turn->number);
        json_put_float(json, "CPUSeconds", (double)turn->cpu_ns / SECOND);
        json_put_string(json, "LongestPart", turn->doing);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static Error *get_debug(Request *request)
{
    json_begin_object(&request->json);
    put_loop(&request->json);
    if (request->server)
        server_put_report(request->server, &request->json);
    json_end_object(&request->json);
    return request_reply_json(request);
}

static Error *get_recent_log(Request *request)
{
    log_read_recent(&request->body);
    exchange_reply_buf(request_take(request), 200, "text/plain; charset=utf-8", &request->body);
    return NULL;
}

const Route debug_routes[] = {
    {"GET", "/v1/agent/debug", ON_NAMED_AGENT, "agent:read", ABOUT_CLUSTER, get_debug},
    {"GET", "/v1/agent/debug/log", ON_NAMED_AGENT, "agent:read", ABOUT_CLUSTER, get_recent_log},
    {0},
};
