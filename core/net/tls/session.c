/* Drives a GnuTLS session, and judges the peer's certificate. */
#include "net/tls/session.h"

#include <errno.h>
#include <gnutls/crypto.h>
#include <gnutls/x509.h>
#include <pthread.h>

#include "base/data/units.h"
#include "base/os/clock.h"
#include "base/os/log.h"
#include "net/tls/certificate.h"
#include "net/tls/identity.h"

#define WARNING_INTERVAL (10 * SECOND)
enum {
    LONGEST_TRUST_S = 3600
};

struct TlsSession {
    TlsIdentity *identity;
    TlsPurpose purpose;
    char *peer;
    const TlsTransport *transport;
    void *context;
    gnutls_session_t inner;
    bool established, failed, peer_is_server;
    Id peer_holder;
    bool put_off; /* by the transport, during the present call */
    Error *refusal;
};

static ssize_t carried(TlsSession *session, ssize_t result)
{
    if (result >= 0)
        return result;
    session->put_off = result == -EAGAIN;
    gnutls_transport_set_errno(session->inner, (int)-result);
    return -1;
}

static ssize_t pull(gnutls_transport_ptr_t context, void *out, size_t room)
{
    TlsSession *session = context;
    return carried(session, session->transport->read(session->context, out, room));
}

static ssize_t push(gnutls_transport_ptr_t context, const void *data, size_t size)
{
    TlsSession *session = context;
    return carried(session, session->transport->write(session->context, data, size));
}

static Error *judge_role(TlsSession *session)
{
    const TlsIdentity *identity = session->identity;
    unsigned length = 0;
    const gnutls_datum_t *chain = gnutls_certificate_get_peers(session->inner, &length);
    AUTO_CERTIFICATE gnutls_x509_crt_t certificate = NULL;
    TRY(error_of_gnutls(gnutls_x509_crt_init(&certificate)));
    TRY(error_of_gnutls(gnutls_x509_crt_import(certificate, chain, GNUTLS_X509_FMT_DER)));
    session->peer_holder = certificate_holder(certificate);
    session->peer_is_server =
        !identity->settings.verify_roles || gnutls_x509_crt_check_hostname(certificate, identity->server_name);
    if (session->peer_is_server || session->purpose == TLS_ACCEPT_HTTP)
        return NULL;
    if (session->purpose != TLS_ACCEPT_AGENT)
        return error_new(ERROR_DENIED, "the certificate is not a server's: it lacks the name %s",
                         identity->server_name);
    if (!gnutls_x509_crt_check_hostname(certificate, identity->client_name))
        return error_new(ERROR_DENIED, "the certificate is not an agent's: it has neither of the names %s and %s",
                         identity->server_name, identity->client_name);
    return NULL;
}

static Error *judge_chain(TlsSession *session)
{
    char *use = session->purpose == TLS_DIAL_SERVER ? GNUTLS_KP_TLS_WWW_SERVER : GNUTLS_KP_TLS_WWW_CLIENT;
    gnutls_typed_vdata_st wanted = {.type = GNUTLS_DT_KEY_PURPOSE_OID, .data = (unsigned char *)use};
    unsigned status = 0;
    TRY(error_of_gnutls(gnutls_certificate_verify_peers(session->inner, &wanted, 1, &status)));
    return status ? error_untrusted(status) : judge_role(session);
}

static Error *digest_chain(const TlsSession *session, unsigned char *digest)
{
    unsigned length = 0;
    const gnutls_datum_t *chain = gnutls_certificate_get_peers(session->inner, &length);
    gnutls_hash_hd_t hash;
    TRY(error_of_gnutls(gnutls_hash_init(&hash, GNUTLS_DIG_SHA256)));
    for (unsigned at = 0; chain && at < length; at++) {
        gnutls_hash(hash, &chain[at].size, sizeof chain[at].size);
        gnutls_hash(hash, chain[at].data, chain[at].size);
    }
    gnutls_hash_deinit(hash, digest);
    return NULL;
}

/* When the first of the peer's certificates, or of the authorities that are valid now, expires. */
static Error *find_expiry(const TlsSession *session, time_t now, time_t *expires)
{
    unsigned length = 0;
    const gnutls_datum_t *chain = gnutls_certificate_get_peers(session->inner, &length);
    *expires = now + LONGEST_TRUST_S;
    for (unsigned at = 0; at < length; at++) {
        AUTO_CERTIFICATE gnutls_x509_crt_t certificate = NULL;
        TRY(error_of_gnutls(gnutls_x509_crt_init(&certificate)));
        TRY(error_of_gnutls(gnutls_x509_crt_import(certificate, &chain[at], GNUTLS_X509_FMT_DER)));
        *expires = MIN(*expires, gnutls_x509_crt_get_expiration_time(certificate));
    }
    gnutls_x509_trust_list_t authorities;
    gnutls_certificate_get_trust_list(session->identity->credentials, &authorities);
    gnutls_x509_trust_list_iter_t cursor = NULL;
    int status;
    for (gnutls_x509_crt_t each; (status = gnutls_x509_trust_list_iter_get_ca(authorities, &cursor, &each)) == 0;) {
        time_t end = gnutls_x509_crt_get_expiration_time(each);
        *expires = end < now ? *expires : MIN(*expires, end);
        gnutls_x509_crt_deinit(each);
    }
    gnutls_x509_trust_list_iter_deinit(cursor);
    return status == GNUTLS_E_REQUESTED_DATA_NOT_AVAILABLE ? NULL : error_of_gnutls(status);
}

/* Checking the authority's signature is much of a handshake, and a script opens a connection for each request. Each
 * handshake still proves that the peer holds the certificate's key. */
static Error *judge_chain_unless_known(TlsSession *session)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    TrustedChain chain = {.judged = time(NULL), .purpose = session->purpose};
    TRY(digest_chain(session, chain.digest));
    TrustedChain *slot = &session->identity->trusted[chain.digest[0] % COUNT_OF(session->identity->trusted)];
    pthread_mutex_lock(&lock);
    TrustedChain known = *slot;
    pthread_mutex_unlock(&lock);
    bool is_same = known.purpose == chain.purpose && memcmp(known.digest, chain.digest, sizeof chain.digest) == 0;
    if (is_same && known.judged <= chain.judged && chain.judged < known.expires) {
        session->peer_is_server = known.is_server;
        session->peer_holder = known.holder;
        return NULL;
    }
    TRY(judge_chain(session));
    TRY(find_expiry(session, chain.judged, &chain.expires));
    chain.is_server = session->peer_is_server;
    chain.holder = session->peer_holder;
    pthread_mutex_lock(&lock);
    *slot = chain;
    pthread_mutex_unlock(&lock);
    return NULL;
}

static int verify(gnutls_session_t inner)
{
    TlsSession *session = gnutls_session_get_ptr(inner);
    error_free(session->refusal);
    session->refusal = judge_chain_unless_known(session);
    return session->refusal ? GNUTLS_E_CERTIFICATE_ERROR : 0;
}

TlsSession *tls_session_new(TlsPurpose purpose, const char *peer, const TlsTransport *transport, void *context)
{
    TlsIdentity *identity = identity_current();
    if (!identity)
        return NULL;
    TlsSession *session = NEW(TlsSession);
    *session = (TlsSession){identity, purpose, xstrdup(peer), transport, .context = context};
    unsigned end = purpose == TLS_DIAL_SERVER ? GNUTLS_CLIENT : GNUTLS_SERVER;
    if (gnutls_init(&session->inner, end | GNUTLS_NONBLOCK | GNUTLS_NO_TICKETS | GNUTLS_FORCE_CLIENT_CERT) ||
        gnutls_priority_set(session->inner, identity->priorities) ||
        gnutls_credentials_set(session->inner, GNUTLS_CRD_CERTIFICATE, identity->credentials))
        out_of_memory();
    gnutls_session_set_ptr(session->inner, session);
    gnutls_transport_set_ptr(session->inner, session);
    gnutls_transport_set_pull_function(session->inner, pull);
    gnutls_transport_set_push_function(session->inner, push);
    gnutls_handshake_set_timeout(session->inner, 0);
    if (purpose != TLS_ACCEPT_HTTP || identity->settings.verify_https_client) {
        gnutls_certificate_server_set_request(session->inner, GNUTLS_CERT_REQUIRE);
        gnutls_session_set_verify_function(session->inner, verify);
    }
    return session;
}

void tls_session_free(TlsSession *session)
{
    if (!session)
        return;
    gnutls_deinit(session->inner);
    tls_identity_unref(session->identity);
    error_free(session->refusal);
    free(session->peer);
    free(session);
}

/* A peer that keeps trying must not fill the log. */
static LogLevel level_for(TlsPurpose purpose)
{
    static _Atomic int64_t quiet_until_ns[TLS_DIAL_SERVER + 1];
    int64_t now_ns = clock_monotonic_ns();
    if (now_ns < quiet_until_ns[purpose])
        return LEVEL_DEBUG;
    quiet_until_ns[purpose] = now_ns + WARNING_INTERVAL;
    return LEVEL_WARN;
}

static void complain(const TlsSession *session, int code)
{
    static const char *const words[] = {[TLS_ACCEPT_HTTP] = "an API connection from",
                                        [TLS_ACCEPT_AGENT] = "an RPC connection from",
                                        [TLS_ACCEPT_SERVER] = "a Raft connection from",
                                        [TLS_DIAL_SERVER] = "the connection to"};
    const char *reason = gnutls_strerror(code), *detail = "";
    if (session->refusal) {
        reason = session->refusal->message;
    } else if (code == GNUTLS_E_FATAL_ALERT_RECEIVED) {
        reason = "the other end broke it off: ";
        detail = gnutls_alert_get_name(gnutls_alert_get(session->inner));
    } else if (code == GNUTLS_E_UNEXPECTED_PACKET || code == GNUTLS_E_UNEXPECTED_PACKET_LENGTH ||
               code == GNUTLS_E_RECORD_OVERFLOW) {
        reason = "the other end does not speak TLS";
    }
    log_write(level_for(session->purpose), "tls", "%s %s failed: %s%s", words[session->purpose], session->peer, reason,
              detail ? detail : "");
}

/* GnuTLS also asks for another call after a message of its own, when the transport has no reason to wake anyone. */
static bool goes_on(TlsSession *session, ssize_t code)
{
    bool put_off = session->put_off;
    session->put_off = false;
    return !put_off && (code == GNUTLS_E_AGAIN || code == GNUTLS_E_INTERRUPTED);
}

static ssize_t outcome(TlsSession *session, ssize_t code)
{
    if (code >= 0 || code == GNUTLS_E_AGAIN)
        return code >= 0 ? code : -EAGAIN;
    session->failed = true;
    if (code == GNUTLS_E_PULL_ERROR || code == GNUTLS_E_PUSH_ERROR || code == GNUTLS_E_PREMATURE_TERMINATION)
        return -ECONNRESET;
    complain(session, (int)code);
    gnutls_alert_send_appropriate(session->inner, (int)code);
    return -EPROTO;
}

int tls_session_handshake(TlsSession *session)
{
    if (session->established || session->failed)
        return session->failed ? -ECONNRESET : 0;
    int code;
    do
        code = gnutls_handshake(session->inner);
    while (goes_on(session, code));
    session->established = code == 0;
    return (int)outcome(session, code);
}

ssize_t tls_session_read(TlsSession *session, void *out, size_t room)
{
    ssize_t code = tls_session_handshake(session);
    if (code)
        return code;
    do
        code = gnutls_record_recv(session->inner, out, room);
    while (goes_on(session, code));
    return outcome(session, code);
}

ssize_t tls_session_write(TlsSession *session, const void *data, size_t size)
{
    ssize_t code = tls_session_handshake(session);
    if (code)
        return code;
    do
        code = gnutls_record_send(session->inner, data, size);
    while (goes_on(session, code));
    return outcome(session, code);
}

int tls_session_finish(TlsSession *session)
{
    if (!session->established || session->failed)
        return -ENOTCONN;
    return (int)outcome(session, gnutls_bye(session->inner, GNUTLS_SHUT_WR));
}

bool tls_session_waits_to_write(const TlsSession *session)
{
    return gnutls_record_get_direction(session->inner);
}

bool tls_session_has_unread(const TlsSession *session)
{
    return gnutls_record_check_pending(session->inner);
}

bool tls_session_peer_is_server(const TlsSession *session)
{
    return session->established && session->peer_is_server;
}

Id tls_session_peer_holder(const TlsSession *session)
{
    return session->peer_holder;
}
