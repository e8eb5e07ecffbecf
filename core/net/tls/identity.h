/* What an identity is made of. Private to this folder. */
#pragma once

#include <gnutls/gnutls.h>
#include <stdatomic.h>

#include "base/data/id.h"
#include "net/tls/tls.h"

#define TLS_PRIORITIES                                                                                                 \
    "NORMAL:-CIPHER-ALL:+AES-128-GCM:+AES-256-GCM:+CHACHA20-POLY1305:-KX-ALL:+ECDHE-ECDSA:+ECDHE-RSA:-GROUP-ALL:"      \
    "+GROUP-X25519:+GROUP-SECP256R1:+GROUP-SECP384R1:+GROUP-SECP521R1:-VERS-ALL:+VERS-TLS1.3"

/* A peer's certificates that were found good. Only time can change that, since new authorities make a new identity. */
typedef struct {
    unsigned char digest[32];
    time_t judged, expires;
    TlsPurpose purpose;
    bool is_server;
    Id holder;
} TrustedChain;

struct TlsIdentity {
    atomic_int references;
    TlsSettings settings; /* without its strings */
    char *server_name, *client_name;
    gnutls_certificate_credentials_t credentials;
    gnutls_priority_t priorities;
    TrustedChain trusted[16]; /* by digest; session.c has their lock */
};

/* A new reference to the adopted one, or NULL. Any thread. */
TlsIdentity *identity_current(void);
/* From the flags that a verification gives. */
MUST_USE Error *error_untrusted(unsigned status);
