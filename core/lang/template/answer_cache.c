/* Parses each answer about services once for many runs. The values are frozen, since several threads read them. */
#include <pthread.h>
#include <stdatomic.h>

#include "lang/template/functions.h"

enum {
    FULL_BYTES = 32 << 20
};

typedef struct {
    QueryKind kind;
    char *json;
    Run owner; /* of the value's memory */
    Datum value;
} Parsed;

struct AnswerCache {
    size_t references;
    _Atomic size_t bytes;
    pthread_mutex_t lock;
    Hash by_digest;
};

AnswerCache *answer_cache_new(void)
{
    AnswerCache *cache = NEW(AnswerCache);
    cache->references = 1;
    pthread_mutex_init(&cache->lock, NULL);
    return cache;
}

AnswerCache *answer_cache_ref(AnswerCache *cache)
{
    cache->references++;
    return cache;
}

bool answer_cache_unref(AnswerCache *cache)
{
    if (--cache->references)
        return false;
    HASH_EACH (slot, &cache->by_digest) {
        Parsed *parsed = slot->value;
        run_free(&parsed->owner);
        free(parsed->json);
        free(parsed);
    }
    hash_free(&cache->by_digest);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
    return true;
}

bool answer_cache_is_full(AnswerCache *cache)
{
    return atomic_load(&cache->bytes) >= FULL_BYTES;
}

static Datum parse_answer(Run *run, QueryKind kind, bool node_is_id, const char *json)
{
    Datum value = parse_json(run, span_of(json), false);
    return kind == QUERY_SERVICE ? shape_instances(run, value, node_is_id) : value;
}

static void freeze(Datum value)
{
    for (size_t at = 0; at < count_of(value); at++)
        freeze(nth(value, at));
    if (is_collection(value))
        value.collection->is_frozen = true;
}

/* NULL if the cache has no room for it. */
static const Parsed *find_or_parse(AnswerCache *cache, QueryKind kind, bool node_is_id, const Answer *answer)
{
    const int64_t key[] = {answer->digest, node_is_id};
    pthread_mutex_lock(&cache->lock);
    Parsed *parsed = hash_get(&cache->by_digest, key, sizeof key);
    if (!parsed && !answer_cache_is_full(cache)) {
        parsed = NEW(Parsed);
        parsed->kind = kind;
        parsed->json = xstrdup(answer->json);
        parsed->value = parse_answer(&parsed->owner, kind, node_is_id, parsed->json);
        freeze(parsed->value);
        hash_put(&cache->by_digest, key, sizeof key, parsed);
        atomic_fetch_add(&cache->bytes, parsed->owner.memory_bytes + strlen(parsed->json));
    }
    pthread_mutex_unlock(&cache->lock);
    return parsed;
}

Datum answer_value(Run *run, QueryKind kind, bool node_is_id, const Answer *answer)
{
    bool may_share = run->cache && (kind == QUERY_SERVICE || kind == QUERY_SERVICES);
    const Parsed *parsed = may_share ? find_or_parse(run->cache, kind, node_is_id, answer) : NULL;
    /* A digest can be forged, and a failure is told with the line of the template. */
    if (!parsed || parsed->owner.error || parsed->kind != kind || !text_equal(parsed->json, answer->json))
        return parse_answer(run, kind, node_is_id, answer->json);
    /* The limits are the same with the cache as without. */
    run->memory_bytes += parsed->owner.memory_bytes;
    spend(run, parsed->owner.steps);
    return parsed->value;
}
