/* Reads, makes and describes certificates. */
#include "net/tls/certificate.h"

#include <arpa/inet.h>
#include <time.h>

#include "base/data/random.h"
#include "base/os/file.h"

#define TRY_GNUTLS(call) TRY(error_of_gnutls(call))

enum {
    MAX_PEM_BYTES = 4 << 20,
    /* A certificate is dated back, for machines whose clocks are behind. */
    CLOCK_SLACK_S = 300,
};

Error *error_of_gnutls(int code)
{
    return code < 0 ? error_new(ERROR_INVALID, "%s", gnutls_strerror(code)) : NULL;
}

Error *pem_read(const char *path, Pem *pem)
{
    AUTO_BUF Buf text = {0};
    TRY(file_read(path, MAX_PEM_BYTES, &text));
    pem->datum.size = (unsigned)text.size;
    pem->datum.data = (unsigned char *)buf_take(&text);
    return NULL;
}

void pem_free(Pem *pem)
{
    if (pem->datum.data)
        explicit_bzero(pem->datum.data, pem->datum.size);
    free(TAKE(pem->datum.data));
}

void certificate_free_pointee(gnutls_x509_crt_t *certificate)
{
    if (*certificate)
        gnutls_x509_crt_deinit(*certificate);
}

static void key_free_pointee(gnutls_x509_privkey_t *key)
{
    if (*key)
        gnutls_x509_privkey_deinit(*key);
}
#define AUTO_KEY CLEANUP(key_free_pointee)

static Error *certificate_read(const char *path, gnutls_x509_crt_t *certificate)
{
    AUTO_PEM Pem pem = {0};
    TRY(pem_read(path, &pem));
    TRY_GNUTLS(gnutls_x509_crt_init(certificate));
    if (gnutls_x509_crt_import(*certificate, &pem.datum, GNUTLS_X509_FMT_PEM))
        return error_new(ERROR_INVALID, "%s holds no certificate", path);
    return NULL;
}

typedef struct {
    unsigned char bytes[64];
    size_t size;
} KeyId;

static Error *authority_read(const CertificateOrder *order, gnutls_x509_crt_t *authority, gnutls_x509_privkey_t *key)
{
    TRY(certificate_read(order->ca_file, authority));
    if (gnutls_x509_crt_get_ca_status(*authority, NULL) <= 0)
        return error_new(ERROR_INVALID, "%s is not the certificate of an authority", order->ca_file);
    AUTO_PEM Pem pem = {0};
    TRY(pem_read(order->ca_key_file, &pem));
    TRY_GNUTLS(gnutls_x509_privkey_init(key));
    if (gnutls_x509_privkey_import2(*key, &pem.datum, GNUTLS_X509_FMT_PEM, NULL, 0))
        return error_new(ERROR_INVALID, "%s holds no key that can be read without a password", order->ca_key_file);
    KeyId ours = {.size = sizeof ours.bytes}, theirs = ours;
    TRY_GNUTLS(gnutls_x509_privkey_get_key_id(*key, 0, ours.bytes, &ours.size));
    TRY_GNUTLS(gnutls_x509_crt_get_key_id(*authority, 0, theirs.bytes, &theirs.size));
    if (memcmp(ours.bytes, theirs.bytes, ours.size) != 0)
        return error_new(ERROR_INVALID, "%s is not the key of %s", order->ca_key_file, order->ca_file);
    return NULL;
}

static Error *fill_common(gnutls_x509_crt_t made, const CertificateOrder *order, gnutls_x509_privkey_t key)
{
    unsigned char serial[16];
    random_bytes(serial, sizeof serial);
    serial[0] = (unsigned char)((serial[0] & 0x3f) | 0x40);
    int64_t now_s = time(NULL), end_s = now_s + order->lifetime_s;
    if ((time_t)end_s != end_s)
        return error_new(ERROR_INVALID, "this machine's clock does not reach that many days ahead");
    TRY_GNUTLS(gnutls_x509_crt_set_version(made, 3));
    TRY_GNUTLS(gnutls_x509_crt_set_serial(made, serial, sizeof serial));
    TRY_GNUTLS(gnutls_x509_crt_set_activation_time(made, (time_t)(now_s - CLOCK_SLACK_S)));
    TRY_GNUTLS(gnutls_x509_crt_set_expiration_time(made, (time_t)end_s));
    TRY_GNUTLS(gnutls_x509_crt_set_key(made, key));
    TRY_GNUTLS(gnutls_x509_crt_set_basic_constraints(made, !order->ca_file, -1));
    VEC_EACH (part, &order->subject) {
        int code = gnutls_x509_crt_set_dn_by_oid(made, part.key, 0, part.value, (unsigned)strlen(part.value));
        if (code)
            return error_new(ERROR_INVALID, "\"%s\" does not fit that part of a certificate's subject", part.value);
    }
    KeyId id = {.size = sizeof id.bytes};
    TRY_GNUTLS(gnutls_x509_crt_get_key_id(made, 0, id.bytes, &id.size));
    return error_of_gnutls(gnutls_x509_crt_set_subject_key_id(made, id.bytes, id.size));
}

static Error *fill_authority(gnutls_x509_crt_t made, const CertificateOrder *order)
{
    TRY_GNUTLS(gnutls_x509_crt_set_key_usage(made, GNUTLS_KEY_KEY_CERT_SIGN | GNUTLS_KEY_CRL_SIGN |
                                                       GNUTLS_KEY_DIGITAL_SIGNATURE));
    if (!order->names.count)
        return NULL;
    gnutls_x509_name_constraints_t constraints;
    TRY_GNUTLS(gnutls_x509_name_constraints_init(&constraints));
    int code = 0;
    VEC_EACH (name, &order->names) {
        gnutls_datum_t domain = {(unsigned char *)name, (unsigned)strlen(name)};
        code = code ? code : gnutls_x509_name_constraints_add_permitted(constraints, GNUTLS_SAN_DNSNAME, &domain);
    }
    code = code ? code : gnutls_x509_crt_set_name_constraints(made, constraints, true);
    gnutls_x509_name_constraints_deinit(constraints);
    return error_of_gnutls(code);
}

static Error *fill_holder(gnutls_x509_crt_t made, const CertificateOrder *order, gnutls_x509_crt_t authority)
{
    TRY_GNUTLS(gnutls_x509_crt_set_key_usage(made, GNUTLS_KEY_DIGITAL_SIGNATURE));
    TRY_GNUTLS(gnutls_x509_crt_set_key_purpose_oid(made, GNUTLS_KP_TLS_WWW_CLIENT, false));
    if (order->serves)
        TRY_GNUTLS(gnutls_x509_crt_set_key_purpose_oid(made, GNUTLS_KP_TLS_WWW_SERVER, false));
    VEC_EACH (name, &order->names)
        TRY_WRAP(error_of_gnutls(gnutls_x509_crt_set_subject_alt_name(made, GNUTLS_SAN_DNSNAME, name,
                                                                      (unsigned)strlen(name), GNUTLS_FSAN_APPEND)),
                 "the name \"%s\"", name);
    VEC_EACH (address, &order->addresses) {
        struct in6_addr bytes;
        bool is_v6 = strchr(address, ':');
        if (inet_pton(is_v6 ? AF_INET6 : AF_INET, address, &bytes) != 1)
            return error_new(ERROR_INVALID, "\"%s\" is not an IP address", address);
        TRY_GNUTLS(gnutls_x509_crt_set_subject_alt_name(made, GNUTLS_SAN_IPADDRESS, &bytes, is_v6 ? 16 : 4,
                                                        GNUTLS_FSAN_APPEND));
    }
    KeyId id = {.size = sizeof id.bytes};
    if (gnutls_x509_crt_get_subject_key_id(authority, id.bytes, &id.size, NULL))
        return NULL;
    return error_of_gnutls(gnutls_x509_crt_set_authority_key_id(made, id.bytes, id.size));
}

static Error *key_export(gnutls_x509_privkey_t key, Pem *pem)
{
    return error_of_gnutls(
        gnutls_x509_privkey_export2_pkcs8(key, GNUTLS_X509_FMT_PEM, NULL, GNUTLS_PKCS_PLAIN, &pem->datum));
}

Error *certificate_make(const CertificateOrder *order, Pem *certificate, Pem *key)
{
    AUTO_CERTIFICATE gnutls_x509_crt_t made = NULL, authority = NULL;
    AUTO_KEY gnutls_x509_privkey_t own_key = NULL, authority_key = NULL;
    if (order->ca_file)
        TRY(authority_read(order, &authority, &authority_key));
    TRY_GNUTLS(gnutls_x509_privkey_init(&own_key));
    TRY_GNUTLS(
        gnutls_x509_privkey_generate(own_key, GNUTLS_PK_ECDSA, GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0));
    TRY_GNUTLS(gnutls_x509_crt_init(&made));
    TRY(fill_common(made, order, own_key));
    TRY(authority ? fill_holder(made, order, authority) : fill_authority(made, order));
    TRY_GNUTLS(gnutls_x509_crt_sign2(made, authority ? authority : made, authority ? authority_key : own_key,
                                     GNUTLS_DIG_SHA256, 0));
    TRY_GNUTLS(gnutls_x509_crt_export2(made, GNUTLS_X509_FMT_PEM, &certificate->datum));
    return key_export(own_key, key);
}

void certificate_order_free(CertificateOrder *order)
{
    string_map_free(&order->subject);
    strings_free(&order->names);
    strings_free(&order->addresses);
}

Id certificate_holder(gnutls_x509_crt_t certificate)
{
    IdText text;
    Id id;
    bool has_one =
        !gnutls_x509_crt_get_dn_by_oid(certificate, HOLDER_OID, 0, 0, text.text, &(size_t){sizeof text.text});
    return has_one && id_parse(text.text, &id) ? id : (Id){0};
}

Error *certificate_read_times(const char *path, int64_t *renew_s, int64_t *expires_s)
{
    AUTO_CERTIFICATE gnutls_x509_crt_t certificate = NULL;
    TRY(certificate_read(path, &certificate));
    int64_t made_s = (int64_t)gnutls_x509_crt_get_activation_time(certificate) + CLOCK_SLACK_S;
    *expires_s = gnutls_x509_crt_get_expiration_time(certificate);
    *renew_s = made_s + (*expires_s - made_s) / 3;
    return NULL;
}

static void add_line(Strings *lines, const char *name, const char *value)
{
    Buf line = {0};
    buf_printf(&line, "%s|", name);
    text_add_printable(&line, value);
    vec_push(lines, buf_take(&line));
}

static void add_time(Strings *lines, const char *name, time_t time)
{
    char text[64];
    struct tm parts;
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&time, &parts));
    add_line(lines, name, text);
}

static void add_list(Strings *lines, const char *name, const Strings *values)
{
    AUTO_FREE char *text = strings_join(values, ", ");
    if (values->count)
        add_line(lines, name, text);
}

static void add_names(Strings *lines, gnutls_x509_crt_t certificate)
{
    AUTO_STRINGS Strings names = {0}, addresses = {0};
    for (unsigned nth = 0;; nth++) {
        char value[256] = "", text[INET6_ADDRSTRLEN];
        size_t size = sizeof value - 1;
        int kind = gnutls_x509_crt_get_subject_alt_name(certificate, nth, value, &size, NULL);
        if (kind < 0 && kind != GNUTLS_E_SHORT_MEMORY_BUFFER)
            break;
        if (kind == GNUTLS_SAN_DNSNAME)
            strings_add(&names, value);
        if (kind == GNUTLS_SAN_IPADDRESS)
            strings_add(&addresses, inet_ntop(size == 4 ? AF_INET : AF_INET6, value, text, sizeof text));
    }
    add_list(lines, "DNS Names", &names);
    add_list(lines, "IP Addresses", &addresses);
}

static void add_constraints(Strings *lines, gnutls_x509_crt_t certificate)
{
    gnutls_x509_name_constraints_t constraints;
    if (gnutls_x509_name_constraints_init(&constraints))
        out_of_memory();
    AUTO_STRINGS Strings domains = {0};
    bool constrained = !gnutls_x509_crt_get_name_constraints(certificate, constraints, 0, NULL);
    gnutls_datum_t name;
    for (unsigned nth = 0, kind;
         constrained && !gnutls_x509_name_constraints_get_permitted(constraints, nth, &kind, &name); nth++)
        if (kind == GNUTLS_SAN_DNSNAME)
            vec_push(&domains, xmemdup(name.data, name.size));
    gnutls_x509_name_constraints_deinit(constraints);
    add_list(lines, "Permitted DNS Domains", &domains);
}

Error *certificate_describe(const char *path, Strings *lines)
{
    AUTO_CERTIFICATE gnutls_x509_crt_t certificate = NULL;
    TRY(certificate_read(path, &certificate));
    unsigned char serial[64];
    size_t size = sizeof serial;
    TRY_GNUTLS(gnutls_x509_crt_get_serial(certificate, serial, &size));
    AUTO_BUF Buf digits = {0};
    hex_encode(&digits, serial, size);
    add_line(lines, "Serial Number", buf_text(&digits));
    AUTO_PEM Pem subject = {0}, issuer = {0};
    if (!gnutls_x509_crt_get_dn3(certificate, &subject.datum, 0))
        add_line(lines, "Subject", (char *)subject.datum.data);
    if (!gnutls_x509_crt_get_issuer_dn3(certificate, &issuer.datum, 0))
        add_line(lines, "Issuer", (char *)issuer.datum.data);
    add_line(lines, "Authority", gnutls_x509_crt_get_ca_status(certificate, NULL) > 0 ? "true" : "false");
    add_time(lines, "Valid From", gnutls_x509_crt_get_activation_time(certificate));
    add_time(lines, "Expiry Date", gnutls_x509_crt_get_expiration_time(certificate));
    add_names(lines, certificate);
    add_constraints(lines, certificate);
    return NULL;
}
