/* An allocation's lasting data (alloc/data and each task's local/) as a stream of bytes, for a move between nodes.
 * Files, folders and links keep their owners, modes and times, but for set-id bits. Both ends go by open folders and
 * single names, and follow no link, so neither a task nor the sender can lead them elsewhere. These calls block. */
#pragma once

#include "model/job/job.h"

typedef struct DiskReader DiskReader;

DiskReader *disk_reader_new(const char *dir, const Group *group);
/* Appends the next piece, and says whether it was the last. */
MUST_USE Error *disk_reader_read(DiskReader *reader, Buf *out, bool *ended);
void disk_reader_free(DiskReader *reader);

typedef struct DiskWriter DiskWriter;

/* `dir` must be there, and empty, by the first write. */
DiskWriter *disk_writer_new(const char *dir);
/* Takes what is whole from the front of `in`, and says whether that was the end of the stream. */
MUST_USE Error *disk_writer_write(DiskWriter *writer, Buf *in, bool *ended);
/* Accepts NULL. */
void disk_writer_free(DiskWriter *writer);
