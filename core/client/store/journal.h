/* A file of checksummed entries that grows at its end. These calls block, and only one may run at a time. */
#pragma once

#include "base/data/buf.h"
#include "base/data/error.h"

typedef struct {
    char *path;
    int fd;
    int64_t size;
} Journal;

typedef Error *JournalVisitor(void *context, const void *data, size_t size);

/* Makes the file if it is missing, and visits each entry. A last entry that a crash cut short is dropped. A file of a
 * newer format, or one that is damaged before its end, is refused and left as it is. Close it even after an error. */
MUST_USE Error *journal_open(Journal *journal, const char *path, JournalVisitor *visit, void *context);
void journal_close(Journal *journal);

/* Adds one entry to a batch for the two functions below. Any thread. */
void journal_frame(Buf *batch, const void *data, size_t size);
/* Once this returns, the entries survive the process; after journal_sync, a loss of power too. A failure adds none. */
MUST_USE Error *journal_append(Journal *journal, const Buf *batch);
/* Puts the batch in the place of all entries, durably. */
MUST_USE Error *journal_rewrite(Journal *journal, const Buf *batch);
MUST_USE Error *journal_sync(Journal *journal);
