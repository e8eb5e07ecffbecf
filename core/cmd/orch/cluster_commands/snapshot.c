/* The commands that save the cluster's state to a file, look into one, and restore from one. */
#include "api/request/saved_state.h"
#include "base/os/file.h"
#include "cmd/orch/job_commands/show.h"
#include "net/http/transport.h"
#include "server/backup.h"

/* Uses the room of `file`. */
static Error *write_redacted(const char *path, const Backup *backup, Buf *file)
{
    buf_resize(file, 0);
    backup_encode_redacted(backup, file);
    return file_replace(path, file->data, file->size, 0600, WRITE_DURABLE);
}

static Error *save(Cli *cli)
{
    const char *path = cli_argument(cli, 0);
    AUTO_BUF Buf file = {0};
    AUTO_RECORD Backup *backup = NULL;
    TRY(remote_stream(cli, sink_to_buf, &file, "/v1/operator/snapshot?stale=%s", if_set(cli_switch(cli, "stale"))));
    TRY(backup_decode(file.data, file.size, &backup));
    TRY(cli_switch(cli, "redact") ? write_redacted(path, backup, &file)
                                  : file_replace(path, file.data, file.size, 0600, WRITE_DURABLE));
    say("The state at index %s is saved in %s.", NUM(backup->index), path);
    return NULL;
}

static Error *read_backup(const Cli *cli, size_t limit, Buf *file, Backup **backup)
{
    TRY(backup_read_file(cli_argument(cli, 0), limit, file));
    return error_wrap(backup_decode(file->data, file->size, backup), "%s", cli_argument(cli, 0));
}

static Error *redact(Cli *cli)
{
    AUTO_BUF Buf file = {0};
    AUTO_RECORD Backup *backup = NULL;
    TRY(read_backup(cli, SIZE_MAX / 2, &file, &backup));
    TRY(write_redacted(cli_argument(cli, 0), backup, &file));
    say("%s now has no keys.", cli_argument(cli, 0));
    return NULL;
}

static Error *restore(Cli *cli)
{
    AUTO_BUF Buf file = {0};
    AUTO_RECORD Backup *backup = NULL;
    TRY(read_backup(cli, EXCHANGE_MAX_LARGE_BODY_BYTES, &file, &backup));
    buf_free(&backup->state);
    TRY(remote_put_bytes(cli, &file, "/v1/operator/snapshot"));
    say("The state of %s is restored.", TIME(backup->time_ns));
    return NULL;
}

static Error *inspect(Cli *cli)
{
    AUTO_BUF Buf file = {0};
    AUTO_RECORD Backup *backup = NULL;
    CLEANUP(string_map_free) StringMap counts = {0};
    TRY(read_backup(cli, SIZE_MAX / 2, &file, &backup));
    TRY(backup_count_rows(backup, &counts));
    unsigned char digest[BACKUP_DIGEST_SIZE];
    AUTO_BUF Buf checksum = {0};
    backup_digest(backup->state.data, backup->state.size, digest);
    hex_encode(&checksum, digest, sizeof digest);
    if (cli_switch(cli, "json")) {
        AUTO_JSON json_t *json =
            BODY("{ss sI sI ss s{}}", "Saved", TIME(backup->time_ns), "Index", (json_int_t)backup->index, "Size",
                 (json_int_t)file.size, "SHA256", buf_text(&checksum), "Rows");
        VEC_EACH (count, &counts)
            json_object_set_new(get(json, "Rows"), count.key, json_integer(strtoll(count.value, NULL, 10)));
        return print_json(json);
    }
    Table table = {0};
    table_add(&table, "Saved", TIME(backup->time_ns));
    table_add(&table, "Index", NUM(backup->index));
    table_add(&table, "Size", BYTES((int64_t)file.size));
    table_add(&table, "State SHA-256", buf_text(&checksum));
    VEC_EACH (count, &counts)
        table_add(&table, count.key, count.value);
    table_print_pairs(&table);
    return NULL;
}

static Error *print_state(Cli *cli)
{
    AUTO_BUF Buf file = {0}, text = {0};
    AUTO_RECORD Backup *backup = NULL;
    TRY(read_backup(cli, SIZE_MAX / 2, &file, &backup));
    buf_free(&file);
    TRY(saved_state_write(&(JsonWriter){.out = &text, .pretty = true}, &backup->state, cli_text(cli, "filter")));
    print_document(buf_text(&text));
    return NULL;
}

const Command snapshot_commands[] = {
    {"operator snapshot save", "FILE", "Save the cluster's state to a file",
     "The file holds the keys to the variables too, so keep it as you would a secret.",
     FLAGS(SWITCH("stale", "Ask the server at hand, even if there is no leader."),
           SWITCH("redact", "Leave the keys out. Only a cluster that has them can then read the variables.")),
     .run = save},
    {"operator snapshot redact", "FILE", "Remove the keys from a saved file",
     "The file is replaced. Only a cluster that has the keys can then read its variables.", .run = redact,
     .offline = true},
    {"operator snapshot restore", "FILE", "Replace the cluster's state with a saved one",
     "The servers stay as they are. Nodes stop the work that the saved state does not know.", .run = restore},
    {"operator snapshot inspect", "FILE", "Check a saved file, and say what is in it", NULL, FLAGS(JSON_FLAG),
     .run = inspect, .offline = true},
    {"operator snapshot state", "FILE", "Print the jobs, nodes and the rest of a saved file as JSON",
     "They are as the API shows them, so \"job run\" takes a job from here. No secret and no variable's items are "
     "printed.",
     FLAGS(TEXT("filter", "EXPRESSION",
                "Print only what matches, such as 'JobID == \"web\"', of the kinds that have those fields.")),
     .run = print_state, .offline = true},
    {0},
};
