/* Drives a GnuTLS client session over a socket. */
#include "net/tls/dialer.h"

#include <arpa/inet.h>
#include <errno.h>
#include <gnutls/x509.h>

#include "base/data/text.h"
#include "net/tls/identity.h"

struct TlsDialer {
    gnutls_certificate_credentials_t credentials;
    gnutls_session_t session;
    char *host;
    gnutls_typed_vdata_st wanted[2]; /* of the peer's certificate; the session borrows them */
};

static bool read_files(TlsDialer *dialer, const char *ca_file, const char *certificate_file, const char *key_file)
{
    if (gnutls_certificate_allocate_credentials(&dialer->credentials) ||
        gnutls_certificate_set_x509_trust_file(dialer->credentials, ca_file, GNUTLS_X509_FMT_PEM) < 1)
        return false;
    if (!certificate_file && !key_file)
        return true;
    /* The check signs and verifies, and the peer makes it anyway. */
    gnutls_certificate_set_flags(dialer->credentials, GNUTLS_CERTIFICATE_SKIP_KEY_CERT_MATCH);
    return certificate_file && key_file &&
           gnutls_certificate_set_x509_key_file(dialer->credentials, certificate_file, key_file, GNUTLS_X509_FMT_PEM) >=
               0;
}

static bool begin_session(TlsDialer *dialer, int fd)
{
    unsigned flags = GNUTLS_CLIENT | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL | GNUTLS_NO_TICKETS | GNUTLS_FORCE_CLIENT_CERT |
                     GNUTLS_KEY_SHARE_TOP;
    if (gnutls_init(&dialer->session, flags) || gnutls_priority_set_direct(dialer->session, TLS_PRIORITIES, NULL) ||
        gnutls_credentials_set(dialer->session, GNUTLS_CRD_CERTIFICATE, dialer->credentials))
        return false;
    gnutls_transport_set_int(dialer->session, fd);
    gnutls_handshake_set_timeout(dialer->session, 0);
    dialer->wanted[0] = (gnutls_typed_vdata_st){GNUTLS_DT_DNS_HOSTNAME, (unsigned char *)dialer->host, 0};
    dialer->wanted[1] =
        (gnutls_typed_vdata_st){GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *)GNUTLS_KP_TLS_WWW_SERVER, 0};
    gnutls_session_set_verify_cert2(dialer->session, dialer->wanted, COUNT_OF(dialer->wanted), 0);
    bool is_address = strchr(dialer->host, ':') || inet_pton(AF_INET, dialer->host, &(struct in_addr){0}) == 1;
    return is_address || !gnutls_server_name_set(dialer->session, GNUTLS_NAME_DNS, dialer->host, strlen(dialer->host));
}

TlsDialer *tls_dialer_new(int fd, const char *host, const char *ca_file, const char *certificate_file,
                          const char *key_file)
{
    TlsDialer *dialer = NEW(TlsDialer);
    dialer->host = xstrdup(host);
    if (*host && read_files(dialer, ca_file, certificate_file, key_file) && begin_session(dialer, fd))
        return dialer;
    tls_dialer_free(dialer);
    return NULL;
}

void tls_dialer_free(TlsDialer *dialer)
{
    if (!dialer)
        return;
    if (dialer->session)
        gnutls_deinit(dialer->session);
    if (dialer->credentials)
        gnutls_certificate_free_credentials(dialer->credentials);
    free(dialer->host);
    free(dialer);
}

static ssize_t outcome(ssize_t code)
{
    if (code >= 0)
        return code;
    bool is_refusal = code == GNUTLS_E_FATAL_ALERT_RECEIVED || code == GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR;
    errno = code == GNUTLS_E_AGAIN || code == GNUTLS_E_INTERRUPTED ? EAGAIN : is_refusal ? EPROTO : ECONNRESET;
    return -1;
}

int tls_dialer_handshake(TlsDialer *dialer)
{
    return (int)outcome(gnutls_handshake(dialer->session));
}

ssize_t tls_dialer_read(TlsDialer *dialer, void *out, size_t room)
{
    return outcome(gnutls_record_recv(dialer->session, out, room));
}

ssize_t tls_dialer_write(TlsDialer *dialer, const void *data, size_t size)
{
    return outcome(gnutls_record_send(dialer->session, data, size));
}

bool tls_dialer_waits_to_write(const TlsDialer *dialer)
{
    return gnutls_record_get_direction(dialer->session);
}
