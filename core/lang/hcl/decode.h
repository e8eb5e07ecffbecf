/* Fills records from HCL bodies, by the names that their field tables give for files. */
#pragma once

#include "base/data/hash.h"
#include "lang/hcl/body.h"
#include "model/record/record.h"

/* Reads a small file, such as a quota, into `*(void **)record`. It is the API's JSON, or the older HCL: the record's
 * keys, inside one block of that type if `block` is not NULL. The error has every problem, with its place. */
MUST_USE Error *hcl_read_record(const Type *type, const char *block, const char *name, const Buf *text, void *record);

typedef struct HclDecoder HclDecoder;

/* What a block has beyond its field table. A table of these ends with zeros. */
typedef struct {
    const Type *type;
    const char *const *names; /* ends with NULL; they go before the table's */
    void (*read)(HclDecoder *decoder, void *record, HclScoped item);
    void (*finish)(HclDecoder *decoder, void *record);
} HclRules;

struct HclDecoder {
    Hcl *hcl;
    const HclRules *rules; /* may be NULL */
    bool api_names;        /* the body is a record as the API writes it */
    bool lenient;          /* an unknown key is only a warning */
    Hash origins;          /* from a record's address to its HclOrigin; the owner frees the table */
};

typedef struct {
    const HclItem *block;
    bool has_errors; /* in its own items, so that something may be missing from the record */
} HclOrigin;

/* A record even if there were errors. Fields that the block leaves out are unset. */
void *hcl_decode(HclDecoder *decoder, const Type *type, HclScoped block);
/* NULL if the record was not decoded. */
const HclOrigin *hcl_origin(const HclDecoder *decoder, const void *record);
