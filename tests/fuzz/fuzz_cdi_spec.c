/* A CDI spec, in either syntax, is refused with a reason, or gives units that have ids and absolute paths. */
#include <assert.h>

#include "fingerprint/cdi/units.h"
#include "orch/util/wait.h"
#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const files[] = {"spec.json", "spec.yaml"};
    for (size_t i = 0; i < ORCH_COUNT_OF(files); i++) {
        OrchLocalCall local = orch_local_call(-1);
        json_auto_t *devices = spec_parse(&local.call, files[i], size ? (const char *)data : "", size);
        json_auto_t *units = units_of(devices);
        assert(devices ? json_array_size(units) <= json_array_size(devices) : *local.message != '\0');
        JSON_EACH (unit, units) {
            assert(*orch_json_text(unit, "name") && *orch_json_text(unit, "vendor") && *orch_json_text(unit, "type"));
            JSON_EACH (node, orch_json_at(unit, "edits.deviceNodes"))
                assert(*edit_host_path(node) == '/' && *edit_task_path(node) == '/');
            JSON_EACH (mount, orch_json_at(unit, "common.mounts"))
                assert(*edit_host_path(mount) == '/' && *edit_task_path(mount) == '/');
        }
    }
    return 0;
}
