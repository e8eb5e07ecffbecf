/* The process's TLS identity, and whom it lets in. A process has one, which every port and every dialler uses. Until
 * one is adopted there is no TLS, and this folder holds no memory and no thread. It hides GnuTLS. */
#pragma once

#include "base/data/error.h"

typedef struct {
    bool http, rpc; /* `rpc` covers Raft too */
    const char *ca_file, *certificate_file, *key_file;
    const char *region;
    bool is_server;
    bool verify_roles;        /* by the names server.REGION.nomad and client.REGION.nomad */
    bool verify_https_client; /* the API asks for a certificate */
    bool only_tls13;
    int64_t handshake_timeout_ms;
} TlsSettings;

typedef struct TlsIdentity TlsIdentity;

/* Reads the files, and checks that others would accept them for this agent's role. Gives NULL if the settings ask for
 * no TLS. It blocks; any thread. */
MUST_USE Error *tls_identity_load(const TlsSettings *settings, TlsIdentity **identity);
/* Accepts NULL. */
void tls_identity_unref(TlsIdentity *identity);

/* Takes the identity, for connections that are made from now on. NULL lets go of the present one. */
void tls_adopt(TlsIdentity *identity);
bool tls_covers_http(void);
bool tls_covers_rpc(void);

/* What a connection is for, which settles its end of the handshake and who may be at the other. */
typedef enum {
    TLS_ACCEPT_HTTP,   /* anyone, or with verify_https_client any certificate of the authority */
    TLS_ACCEPT_AGENT,  /* a server or a client */
    TLS_ACCEPT_SERVER, /* a server */
    TLS_DIAL_SERVER,   /* a server */
} TlsPurpose;
