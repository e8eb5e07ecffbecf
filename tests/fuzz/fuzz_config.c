/* An agent's configuration, read in each format, is accepted or refused with a cause. */
#include "lang/config/config.h"
#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"agent.conf", "agent.hcl"}; /* JSON is told by its first brace */
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_CONFIG AgentConfig *config = config_new(false);
        AUTO_ERROR Error *error = config_read_text(config, names[i], (const char *)data, size);
        if (!error)
            error = config_finish(config);
        assert(error ? *error->message != '\0' : *config->http.advertise && *config->region);
    }
    return 0;
}
