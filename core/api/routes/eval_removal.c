/* The route that deletes evaluations. They are only records, so those that are over can go at any time. */
#include "api/filter/filter.h"
#include "api/request/body.h"
#include "api/request/long_reply.h"
#include "base/loop/deferred_free.h"
#include "base/os/clock.h"
#include "server/server.h"

typedef struct {
    Record record;
    Ids ids;
    char *filter;
} RemovalBody;

/* clang-format off */
static const Type removal_body_type = TYPE(RemovalBody,
    FIELD(RemovalBody, ids, IDS, 0, "EvalIDs"),
    FIELD(RemovalBody, filter, STRING, 0, "Filter"));
/* clang-format on */

/* Each slice is one command, and the next follows once that is applied. */
typedef struct {
    uv_loop_t *loop;
    Server *server;
    Exchange *exchange;
    Filter *filter; /* NULL if all of `evals` are to go */
    Tree evals;
    TreeCursor cursor;
    const Eval *next;
    int64_t count;
} Removal;

/* Takes the error. */
static void finish(Removal *removal, Error *error)
{
    AUTO_BUF Buf body = {0};
    buf_printf(&body, "{\"Count\":%lld}", (long long)removal->count);
    if (error)
        exchange_fail_with(removal->exchange, error);
    else
        exchange_reply_buf(removal->exchange, 200, "application/json", &body);
    filter_free(removal->filter);
    tree_free_later(removal->loop, &removal->evals);
    free(removal);
}

static Error *gather(Removal *removal, Ids *ids)
{
    int64_t end_ns = clock_monotonic_ns() + FILTERING_PER_SLICE;
    for (; removal->next && ids->count < COMMAND_ROWS; removal->next = tree_next(&removal->cursor)) {
        bool matches = eval_is_over(removal->next);
        if (matches)
            TRY(filter_matches(removal->filter, removal->next, &matches));
        if (matches)
            vec_push(ids, removal->next->id);
        if (clock_monotonic_ns() > end_ns) {
            removal->next = tree_next(&removal->cursor);
            break;
        }
    }
    return NULL;
}

static void remove_some(void *context, Outcome *outcome)
{
    Removal *removal = context;
    AUTO_RECORD Collect *command = record_new(&collect_type);
    bool is_over = !removal->next || exchange_is_gone(removal->exchange);
    Error *error = outcome->refusal || is_over ? TAKE(outcome->refusal) : gather(removal, &command->evals);
    if (error || is_over) {
        finish(removal, error);
        return;
    }
    removal->count += (int64_t)command->evals.count;
    server_submit(removal->server, command, remove_some, removal);
}

static Error *find_named(const State *state, const Ids *ids, Tree *evals)
{
    VEC_EACH (id, ids) {
        const Eval *eval = state_eval(state, id);
        if (!eval)
            return error_new(ERROR_NOT_FOUND, "eval not found: there is no evaluation %s", ID_TEXT(id));
        if (!eval_is_over(eval))
            return error_new(
                ERROR_CONFLICT,
                "evaluation %s is %s: it stands for work that job \"%s\" still lacks, so stop or change that",
                ID_TEXT(id), eval_status_names[eval->status], eval->job_id);
        tree_put(evals, record_ref(eval));
    }
    return NULL;
}

static Error *delete_evals(Request *request)
{
    AUTO_RECORD RemovalBody *body = NULL;
    AUTO_FILTER Filter *filter = NULL;
    TRY(request_record(request, &removal_body_type, &body));
    if ((body->ids.count == 0) == text_is_empty(body->filter))
        return error_new(ERROR_INVALID, "give either EvalIDs or Filter");
    TRY(filter_parse(body->filter, &eval_type, &filter));
    const Tree *table = &request->state->tables[TABLE_EVALS];
    CLEANUP(tree_free) Tree evals = body->ids.count ? (Tree){.order = table->order} : tree_pin(table);
    TRY(find_named(request->state, &body->ids, &evals));
    Removal *removal = NEW(Removal);
    *removal =
        (Removal){request->loop, request->server, request_take(request), TAKE(filter), .evals = tree_pin(&evals)};
    removal->next = tree_seek(&removal->evals, NULL, &removal->cursor);
    remove_some(removal, &(Outcome){0});
    return NULL;
}

const Route eval_removal_routes[] = {
    {"DELETE", "/v1/evaluations", ON_SERVER, "management", ABOUT_CLUSTER, delete_evals},
    {0},
};
