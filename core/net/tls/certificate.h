/* Reads, makes and describes certificates. These calls block. */
#pragma once

#include <gnutls/x509.h>

#include "base/data/string_map.h"
#include "base/data/text.h"

/* NULL unless the code is negative. */
MUST_USE Error *error_of_gnutls(int code);

/* Text in PEM form, which is wiped when it is freed. */
typedef struct {
    gnutls_datum_t datum;
} Pem;
MUST_USE Error *pem_read(const char *path, Pem *pem);
void pem_free(Pem *pem);
#define AUTO_PEM CLEANUP(pem_free)

void certificate_free_pointee(gnutls_x509_crt_t *certificate);
#define AUTO_CERTIFICATE CLEANUP(certificate_free_pointee)

/* All is borrowed. */
typedef struct {
    StringMap subject; /* by OID */
    int64_t days;
    /* The files of the authority that signs. With none, the new certificate is an authority. */
    const char *ca_file, *ca_key_file;
    Strings names, addresses; /* for an authority: the only domains for which it may sign, if there are any */
    bool serves;              /* it may accept connections as well as make them */
} CertificateOrder;

/* With a new P-256 key. */
MUST_USE Error *certificate_make(const CertificateOrder *order, Pem *certificate, Pem *key);
/* Appends lines of the form "Name|value". */
MUST_USE Error *certificate_describe(const char *path, Strings *lines);
