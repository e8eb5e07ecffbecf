/* A filter is refused, or gives the same verdict on a job each time. */
#include "api/filter/filter.h"
#include "model/job/job.h"
#include "model/record/record_json.h"
#include "target.h"

static const char sample[] =
    "{\"ID\": \"web\", \"Datacenters\": [\"dc1\", \"gpu\"], \"Meta\": {\"team\": \"test\"}, \"TaskGroups\": "
    "[{\"Name\": "
    "\"g\", \"Count\": 2, \"Tasks\": [{\"Name\": \"t\", \"Config\": {\"args\": [1, 2.5, true, {\"a\": null}]}}]}]}";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static Job *job;
    if (!job && record_parse_json(&job_type, sample, sizeof sample - 1, NULL, &job))
        abort();
    AUTO_FREE char *text = xmemdup(data, size);
    AUTO_FILTER Filter *filter = NULL;
    AUTO_ERROR Error *refusal = filter_parse(text, &job_type, &filter);
    if (refusal)
        return 0;
    bool first = false, second = false;
    AUTO_ERROR Error *error = filter_matches(filter, job, &first), *again = filter_matches(filter, job, &second);
    assert(!error == !again && first == second);
    return 0;
}
