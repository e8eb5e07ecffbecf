/* Routes that save the cluster's state to a file, and restore it from one. */
#include "api/route.h"
#include "base/clock.h"
#include "server/backup.h"
#include "server/server.h"
#include "state/snapshot.h"

typedef struct {
    uv_work_t work;
    Exchange *exchange;
    Snapshot *view;
    Backup *backup;
    Buf file;
    unsigned char digest[BACKUP_DIGEST_SIZE];
} Saving;

static void encode(uv_work_t *work)
{
    Saving *saving = CONTAINER_OF(work, Saving, work);
    backup_encode(saving->backup, saving->view, &saving->file);
    backup_digest(saving->file.data, saving->file.size, saving->digest);
}

static void send_file(uv_work_t *work, int status)
{
    (void)status;
    AUTO_FREE Saving *saving = CONTAINER_OF(work, Saving, work);
    AUTO_BUF Buf digest = {0};
    buf_add_text(&digest, "sha-256=");
    base64_encode(&digest, saving->digest, sizeof saving->digest);
    exchange_set_header(saving->exchange, "Digest", buf_text(&digest));
    exchange_reply_buf(saving->exchange, 200, "application/octet-stream", &saving->file);
    buf_free(&saving->file);
    snapshot_free(saving->view);
    record_unref(saving->backup);
}

static Error *save(Request *request)
{
    request_set_index(request, request->state->index);
    Saving *saving = NEW(Saving);
    *saving = (Saving){
        .exchange = request_take(request), .view = snapshot_pin(request->state), .backup = record_new(&backup_type)};
    saving->backup->index = request->state->index;
    saving->backup->time_ns = clock_unix_ns();
    server_pack_keys(request->server, &saving->backup->keys);
    uv_queue_work(request->loop, &saving->work, encode, send_file);
    return NULL;
}

static Error *restore(Request *request)
{
    size_t size;
    const char *body = exchange_body(request->exchange, &size);
    AUTO_RECORD Backup *backup = NULL;
    TRY(backup_decode(body, size, &backup));
    TRY(server_merge_keys(request->server, backup->keys.data, backup->keys.size));
    Restore command = {RECORD_OF(restore_type), backup->state, id_new()};
    return request_submit(request, &command, NULL);
}

const Route backup_routes[] = {
    {"GET", "/v1/operator/snapshot", ON_SERVER, "management", save},
    {"PUT", "/v1/operator/snapshot", ON_SERVER, "management", restore},
    {0},
};
