/* Loads an identity, and keeps the one that is in force. */
#include "net/tls/identity.h"

#include <gnutls/x509.h>
#include <pthread.h>

#include "base/data/text.h"
#include "net/tls/certificate.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TlsIdentity *current;
static atomic_bool covers_http, covers_rpc;

Error *error_untrusted(unsigned status)
{
    const char *reason = "is not valid";
    if (status & (GNUTLS_CERT_SIGNER_NOT_FOUND | GNUTLS_CERT_SIGNATURE_FAILURE | GNUTLS_CERT_SIGNER_NOT_CA))
        reason = "is not signed by an authority in tls.ca_file";
    else if (status & GNUTLS_CERT_EXPIRED)
        reason = "has expired";
    else if (status & GNUTLS_CERT_NOT_ACTIVATED)
        reason = "is not valid yet";
    else if (status & GNUTLS_CERT_SIGNER_CONSTRAINTS_FAILURE)
        reason = "has a name that its authority may not give";
    else if (status & GNUTLS_CERT_PURPOSE_MISMATCH)
        reason = "is not meant for this end of a connection";
    return error_new(ERROR_DENIED, "the certificate %s", reason);
}

static Error *check_chain(const TlsIdentity *identity, const TlsSettings *settings, gnutls_x509_crt_t *chain,
                          unsigned length)
{
    gnutls_x509_trust_list_t authorities;
    gnutls_certificate_get_trust_list(identity->credentials, &authorities);
    unsigned status = 0;
    /* An API that is only encrypted may have its certificate from an authority that only its callers know. */
    if (settings->rpc && (gnutls_x509_trust_list_verify_crt(authorities, chain, length, 0, &status, NULL) || status))
        return error_untrusted(status);
    const char *name = settings->is_server ? identity->server_name : identity->client_name;
    if (settings->rpc && settings->verify_roles && !gnutls_x509_crt_check_hostname(chain[0], name) &&
        !gnutls_x509_crt_check_hostname(chain[0], identity->server_name))
        return error_new(ERROR_INVALID,
                         "the certificate lacks the name %s; make one with \"orch tls cert create -%s -region %s\"",
                         name, settings->is_server ? "server" : "client", settings->region);
    return NULL;
}

static Error *check_own(const TlsIdentity *identity, const TlsSettings *settings)
{
    gnutls_x509_crt_t *chain;
    unsigned length;
    TRY(error_of_gnutls(gnutls_certificate_get_x509_crt(identity->credentials, 0, &chain, &length)));
    Error *error = check_chain(identity, settings, chain, length);
    for (unsigned at = 0; at < length; at++)
        gnutls_x509_crt_deinit(chain[at]);
    gnutls_free(chain);
    return error;
}

static Error *read_authorities(TlsIdentity *identity, const char *path)
{
    AUTO_PEM Pem pem = {0};
    TRY(pem_read(path, &pem));
    int count = gnutls_certificate_set_x509_trust_mem(identity->credentials, &pem.datum, GNUTLS_X509_FMT_PEM);
    return count > 0 ? NULL : error_new(ERROR_INVALID, "%s holds no certificate", path);
}

static Error *read_files(TlsIdentity *identity, const TlsSettings *settings)
{
    const char *priorities = settings->only_tls13 ? TLS_PRIORITIES : TLS_PRIORITIES ":+VERS-TLS1.2";
    TRY(error_of_gnutls(gnutls_priority_init(&identity->priorities, priorities, NULL)));
    TRY(error_of_gnutls(gnutls_certificate_allocate_credentials(&identity->credentials)));
    if (settings->rpc || settings->verify_https_client)
        TRY_WRAP(read_authorities(identity, settings->ca_file), "tls.ca_file");
    AUTO_PEM Pem certificate = {0}, key = {0};
    TRY_WRAP(pem_read(settings->certificate_file, &certificate), "tls.cert_file");
    TRY_WRAP(pem_read(settings->key_file, &key), "tls.key_file");
    TRY_WRAP(error_of_gnutls(gnutls_certificate_set_x509_key_mem(identity->credentials, &certificate.datum, &key.datum,
                                                                 GNUTLS_X509_FMT_PEM)),
             "tls.cert_file %s with tls.key_file %s", settings->certificate_file, settings->key_file);
    return error_wrap(check_own(identity, settings), "tls.cert_file %s", settings->certificate_file);
}

Error *tls_identity_load(const TlsSettings *settings, TlsIdentity **identity)
{
    *identity = NULL;
    if (!settings->http && !settings->rpc)
        return NULL;
    TlsIdentity *loaded = NEW(TlsIdentity);
    loaded->references = 1;
    loaded->settings = *settings;
    loaded->settings.ca_file = loaded->settings.certificate_file = loaded->settings.key_file = NULL;
    loaded->settings.region = NULL;
    loaded->server_name = xasprintf("server.%s.nomad", settings->region);
    loaded->client_name = xasprintf("client.%s.nomad", settings->region);
    Error *error = read_files(loaded, settings);
    if (error)
        tls_identity_unref(loaded);
    else
        *identity = loaded;
    return error;
}

void tls_identity_unref(TlsIdentity *identity)
{
    if (!identity || --identity->references)
        return;
    if (identity->credentials)
        gnutls_certificate_free_credentials(identity->credentials);
    if (identity->priorities)
        gnutls_priority_deinit(identity->priorities);
    free(identity->server_name);
    free(identity->client_name);
    free(identity);
}

void tls_adopt(TlsIdentity *identity)
{
    pthread_mutex_lock(&lock);
    TlsIdentity *former = current;
    current = identity;
    covers_http = identity && identity->settings.http;
    covers_rpc = identity && identity->settings.rpc;
    pthread_mutex_unlock(&lock);
    tls_identity_unref(former);
}

TlsIdentity *identity_current(void)
{
    pthread_mutex_lock(&lock);
    TlsIdentity *identity = current;
    if (identity)
        identity->references++;
    pthread_mutex_unlock(&lock);
    return identity;
}

bool tls_covers_http(void)
{
    return covers_http;
}

bool tls_covers_rpc(void)
{
    return covers_rpc;
}
