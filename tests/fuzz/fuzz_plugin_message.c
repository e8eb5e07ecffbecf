/* Whatever an isolated plugin sends is refused or read safely: as bytes, and, if they are JSON, as the tree of an
 * answer with facts, a run's status, a schema and a task's config. */
#include <sys/socket.h>
#include <unistd.h>

#include "base/os/file.h"
#include "plugin/host/facts.h"
#include "plugin/host/schema.h"
#include "plugin/isolate/message.h"
#include "target.h"

enum {
    SOCKET_BYTES = 32768,
};

/* As the results of each method of each interface. */
static void read_results(const Value *answer)
{
    INTERFACE_EACH (interface) {
        for (size_t i = 0; i < interface->method_count; i++) {
            const Type *type = interface->methods[i].results;
            void *results = struct_new(type);
            unmarshal(type, answer, results, &(MessageFds){0});
            struct_free(type, results);
        }
    }
}

static void read_answer(Value *answer)
{
    read_results(answer);
    AUTO_FACTS Facts reported = {0}, facts = {0};
    unmarshal(&facts_type, answer, &reported, &(MessageFds){0});
    error_free(facts_accept(&facts, &reported, NULL));
    VEC_EACH (fact, &facts.list)
        assert(*fact->name && fact->source && (fact->kind == FACT_RESOURCE ? fact->amount >= 0 : fact->text != NULL));

    AUTO_VALUE Value *checked = NULL;
    error_free(schema_check(value_get(answer, "schema"), value_get(answer, "config")));
    AUTO_ERROR Error *error = schema_apply(value_get(answer, "schema"), value_get(answer, "config"), &checked);
    assert(error ? *error->message != '\0' : checked->kind == VALUE_MAP);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_t *json = json_loadb((const char *)data, size, 0, NULL);
    AUTO_VALUE Value *answer = NULL;
    int ends[2];
    if (json) {
        error_free(value_from_json(json, &answer));
    } else if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0) {
        error_free(fd_write_all(ends[1], "the socket", data, MIN(size, SOCKET_BYTES)));
        close(ends[1]);
        error_free(message_receive(ends[0], NULL, &answer, NULL));
        close(ends[0]);
    }
    if (answer)
        read_answer(answer);
    return 0;
}
