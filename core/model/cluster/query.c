/* The field tables of queries and their answers. */
#include "model/cluster/query.h"

#include <endian.h>

static const char *const kind_names[] = {"variable", "variables", "key", "keys", "service", "services", NULL};

/* clang-format off */
const Type query_type = TYPE(Query,
    FIELD(Query, alloc_id, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(Query, task, STRING, 2, NULL),
    FIELD(Query, kind, ENUM, 3, NULL, .names = kind_names),
    FIELD(Query, subject, STRING, 4, NULL),
    FIELD(Query, digest, INT, 5, NULL));

const Type answer_type = TYPE(Answer,
    FIELD(Answer, json, STRING, 1, NULL),
    FIELD(Answer, reason, STRING, 2, NULL),
    FIELD(Answer, digest, INT, 3, NULL),
    FIELD(Answer, queries, INTS, 4, NULL));

const Type watch_request_type = TYPE(WatchRequest,
    FIELD(WatchRequest, node_id, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(WatchRequest, secret, ID, 2, NULL, .flags = FIELD_REQUIRED),
    FIELD(WatchRequest, queries, LIST, 3, NULL, .type = &query_type),
    FIELD(WatchRequest, wait_ns, DURATION, 4, NULL));

const Type watch_reply_type = TYPE(WatchReply,
    FIELD(WatchReply, epoch, ID, 1, NULL),
    FIELD(WatchReply, index, INT, 2, NULL),
    FIELD(WatchReply, answers, LIST, 3, NULL, .type = &answer_type));
/* clang-format on */

int64_t digest_add(int64_t digest, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    uint64_t state = random_mix((uint64_t)digest + size + 1);
    for (size_t at = 0; at < size; at += sizeof state) {
        uint64_t word = 0;
        if (size - at >= sizeof word) {
            memcpy(&word, bytes + at, sizeof word);
            word = be64toh(word);
        } else {
            for (size_t rest = at; rest < size; rest++)
                word = word << 8 | bytes[rest];
        }
        state = random_mix(state ^ word);
    }
    return state ? (int64_t)state : 1;
}

int64_t digest_add_text(int64_t digest, const char *text)
{
    return digest_add(digest, text, strlen(text_or_empty(text)));
}
