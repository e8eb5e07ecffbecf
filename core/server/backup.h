/* The file that `operator snapshot save` writes: a line that names it, a record, the state, and their SHA-256. */
#pragma once

#include "base/data/string_map.h"
#include "model/record/record.h"

#define BACKUP_TITLE "orch snapshot 1\n"

struct Snapshot;

typedef struct {
    Record record;
    int64_t index, time_ns;
    Buf keys; /* the keyring, without which the variables would be lost */
    Buf state;
} Backup;
extern const Type backup_type;

enum {
    BACKUP_DIGEST_SIZE = 32
};

/* Any thread. Fills in the backup's state from the view, and appends the file's bytes. */
void backup_encode(Backup *backup, const struct Snapshot *view, Buf *out);
/* Appends the bytes of a file that has the backup's state, and no keys. */
void backup_encode_redacted(const Backup *backup, Buf *out);
/* Reads a file of at most `limit` bytes. One that is no snapshot, or is large and damaged, is refused before it takes
 * any memory. */
MUST_USE Error *backup_read_file(const char *path, size_t limit, Buf *out);
MUST_USE Error *backup_decode(const void *data, size_t size, Backup **backup);
void backup_digest(const void *data, size_t size, unsigned char digest[BACKUP_DIGEST_SIZE]);
/* Reads the whole state, and says how many rows of each kind it has. */
MUST_USE Error *backup_count_rows(const Backup *backup, StringMap *counts);
