/* Records on the wire and on disk: MessagePack maps keyed by wire number, with empty fields left out. */
#pragma once

#include "base/data/hash.h"
#include "model/record/record.h"

/* Appends the record. It only reads, so any thread may pack a record that is pinned. */
void record_pack(Buf *out, const void *record);
/* The same without the fields that are newer than this cluster version. See record_version_need for what is lost. */
void record_pack_for(Buf *out, const void *record, int64_t version);
/* Appends one field's value, which must not be empty. */
void field_pack(Buf *out, const void *record, const Field *field);

typedef enum {
    WIRE_MESSAGE, /* a field from a newer release is skipped */
    WIRE_STORED,  /* a field from a newer release is an ERROR_UNSUPPORTED, since skipping it would lose it */
} WireUse;

/* Makes a record in `*(void **)record` from bytes that hold just that record. */
MUST_USE Error *record_unpack(const Type *type, const void *data, size_t size, WireUse use, void *record);
/* The same for the record at `*offset`, which it moves past it. */
MUST_USE Error *record_unpack_next(const Type *type, const void *data, size_t size, size_t *offset, WireUse use,
                                   void *record);

/* A run of records that may share parts. Each such part is packed once, and after that as its number, so they are
 * shared again once they are unpacked. Zeroed but for the function, it is at the start of the run. */
typedef struct {
    bool (*may_share)(const Type *owner, const Field *field);
    Hash packed; /* numbers from 1, by address */
    Records unpacked;
} Sharing;

void sharing_free(Sharing *sharing);
/* As record_pack_for, and record_unpack_next of what is stored. `sharing` may be NULL. */
void record_pack_shared(Buf *out, const void *record, int64_t version, Sharing *sharing);
MUST_USE Error *record_unpack_shared(const Type *type, const void *data, size_t size, size_t *offset, Sharing *sharing,
                                     void *record);
