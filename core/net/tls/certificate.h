/* Reads, makes and describes certificates. These calls block. */
#pragma once

#include <gnutls/x509.h>

#include "base/data/id.h"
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

enum {
    DAY_S = 24 * 3600
};

/* The files' names are borrowed. */
typedef struct {
    StringMap subject; /* by OID */
    int64_t lifetime_s;
    /* The files of the authority that signs. With none, the new certificate is an authority. */
    const char *ca_file, *ca_key_file;
    Strings names, addresses; /* for an authority: the only domains for which it may sign, if there are any */
    bool serves;              /* it may accept connections as well as make them */
} CertificateOrder;

void certificate_order_free(CertificateOrder *order);
#define AUTO_ORDER CLEANUP(certificate_order_free)

/* With a new P-256 key. */
MUST_USE Error *certificate_make(const CertificateOrder *order, Pem *certificate, Pem *key);
/* Appends lines of the form "Name|value". */
MUST_USE Error *certificate_describe(const char *path, Strings *lines);

/* A joined client's certificates all have one id, by which it can be shut out. No id for any other. */
Id certificate_holder(gnutls_x509_crt_t certificate);
#define HOLDER_OID GNUTLS_OID_LDAP_UID
/* When a third of the life of the file's first certificate has passed, and when all of it has, in Unix time. */
MUST_USE Error *certificate_read_times(const char *path, int64_t *renew_s, int64_t *expires_s);
