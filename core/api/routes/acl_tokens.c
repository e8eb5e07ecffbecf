/* Routes for tokens. A secret is shown when it is made, and afterwards only to a request that carries it, or the
 * secret of its maker. */
#include "api/acl/secrets.h"
#include "api/request/access.h"
#include "api/request/body.h"
#include "api/routes/acl.h"
#include "base/os/clock.h"
#include "base/os/file.h"

#define RESET_FILE "acl-bootstrap-reset"

enum {
    LONGEST_NAME = 256,
    LARGEST_RESET_FILE = 256,
    /* Anyone may ask, and a body of the usual limit takes the loop seconds to read. */
    LARGEST_BOOTSTRAP_BODY = 4096,
};

typedef struct {
    Record record;
    char *accessor, *name, *kind;
    bool global;
    Strings policies;
    AclLinks roles;
    int64_t expiry_ns;
    Value *lifetime; /* "1h", or nanoseconds */
} TokenBody;

typedef struct {
    Record record;
    char *secret;
} BootstrapBody;

/* clang-format off */
static const Type token_body_type = TYPE(TokenBody,
    FIELD(TokenBody, accessor, STRING, 0, "AccessorID"),
    FIELD(TokenBody, name, STRING, 0, "Name"),
    FIELD(TokenBody, kind, STRING, 0, "Type"),
    FIELD(TokenBody, global, BOOL, 0, "Global"),
    FIELD(TokenBody, policies, STRINGS, 0, "Policies"),
    FIELD(TokenBody, roles, LIST, 0, "Roles", .type = &acl_role_link_type),
    FIELD(TokenBody, expiry_ns, TIME, 0, "ExpirationTime"),
    FIELD(TokenBody, lifetime, VALUE, 0, "ExpirationTTL"),
    COMPUTED("Hash", NULL),
    COMPUTED("CreateTime", NULL),
    COMPUTED("CreateIndex", NULL),
    COMPUTED("ModifyIndex", NULL));

static const Type bootstrap_body_type = TYPE(BootstrapBody,
    FIELD(BootstrapBody, secret, STRING, 0, "BootstrapSecret"));
/* clang-format on */

/* "" unless the request's own secret is that from which the token's was derived. */
static IdText recover_secret(const Request *request, const AclToken *token)
{
    IdText secret = id_format(secret_derive(text_or_empty(exchange_secret(request->exchange)), token->salt));
    AUTO_FREE char *digest = secret_digest(secret.text);
    return text_equal(digest, token->digest) ? secret : (IdText){0};
}

/* With its roles as they are now. */
static Error *reply_token(Request *request, const AclToken *token, const char *secret)
{
    AUTO_RECORD AclToken *shown = record_clone(token);
    records_free(&shown->roles);
    VEC_EACH (link, &token->roles)
        acl_links_add_role(&shown->roles, state_acl_role(request->state, link->id));
    json_begin_object(&request->json);
    json_put_string(&request->json, "SecretID", secret ? secret : recover_secret(request, token).text);
    record_write_members(&request->json, &acl_token_type, shown);
    json_end_object(&request->json);
    exchange_set_header(request->exchange, "Cache-Control", "no-store");
    return request_reply_json(request);
}

static Error *reply_stored(Request *request, Outcome *outcome)
{
    TRY(TAKE(outcome->refusal));
    request_note_name(request, ((const AclToken *)outcome->row)->accessor);
    return reply_token(request, outcome->row, request->new_secret);
}

void acl_token_begin(AclToken *token, const char *secret)
{
    token->accessor = xstrdup(ID_TEXT(id_new()));
    token->digest = secret_digest(secret);
    token->create_time_ns = clock_unix_ns();
}

static void give_identity(Request *request, AclToken *token, const char *secret)
{
    request->new_secret = xstrdup(text_or(secret, ID_TEXT(id_new())));
    acl_token_begin(token, request->new_secret);
}

/* Whoever can write to the leader's data folder may bootstrap again, by naming the index of the last time. */
static Error *read_reset_index(const Request *request, int64_t *index)
{
    AUTO_FREE char *path = xasprintf("%s/" RESET_FILE, request->config->server.data_dir);
    AUTO_BUF Buf text = {0};
    AUTO_ERROR Error *error = file_read(path, LARGEST_RESET_FILE, &text);
    if (error)
        return error->code == ERROR_NOT_FOUND ? NULL : TAKE(error);
    AUTO_FREE char *number = text_trimmed(buf_text(&text));
    return error_wrap(int_parse(number, index), RESET_FILE);
}

static Error *bootstrap(Request *request)
{
    AUTO_RECORD BootstrapBody *body = NULL;
    TRY(acl_check_enabled(request));
    size_t size;
    exchange_body(request->exchange, &size);
    if (size > LARGEST_BOOTSTRAP_BODY)
        return error_new(ERROR_INVALID, "a request to bootstrap may have at most %d bytes", LARGEST_BOOTSTRAP_BODY);
    TRY(request_record(request, &bootstrap_body_type, &body));
    Id given;
    if (!text_is_empty(body->secret) && !id_parse(body->secret, &given))
        return error_new(ERROR_INVALID, "BootstrapSecret: invalid ACL token: it must be a UUID");
    AUTO_RECORD AclToken *token = record_clone(
        &(AclToken){RECORD_OF(acl_token_type), .name = "Bootstrap Token", .kind = TOKEN_MANAGEMENT, .global = true});
    EditAcl command = {RECORD_OF(edit_acl_type), .token = token, .bootstraps = true};
    TRY(read_reset_index(request, &command.reset_index));
    /* Anyone may ask, so one who asks in vain must not make the log grow. */
    TRY(state_check_bootstrap(request->state, command.reset_index));
    give_identity(request, token, body->secret);
    return request_submit(request, &command, reply_stored);
}

static Error *list_tokens(Request *request)
{
    return acl_list(request, TABLE_ACL_TOKENS);
}

static Error *get_token(Request *request)
{
    if (acl_waits(request, TABLE_ACL_TOKENS))
        return NULL;
    const AclToken *token = state_acl_token(request->state, request->argument);
    TRY(acl_check_found(request, TABLE_ACL_TOKENS, "token", token));
    return reply_token(request, token, token == request->rights->token ? exchange_secret(request->exchange) : NULL);
}

static Error *get_own_token(Request *request)
{
    TRY(acl_check_enabled(request));
    if (acl_waits(request, TABLE_ACL_TOKENS))
        return NULL;
    if (!request->rights->token)
        return error_new(ERROR_DENIED, "Permission denied: the request carries no ACL token of a person's");
    return reply_token(request, request->rights->token, exchange_secret(request->exchange));
}

static Error *set_expiry(const Request *request, const TokenBody *body, AclToken *token)
{
    const AclConfig *config = &request->config->acl;
    ValueKind kind = value_kind(body->lifetime);
    int64_t lifetime_ns = kind == VALUE_INT ? body->lifetime->integer : 0;
    if (kind == VALUE_STRING && *body->lifetime->string)
        TRY_WRAP(duration_parse(body->lifetime->string, &lifetime_ns), "ExpirationTTL");
    if (kind != VALUE_NULL && kind != VALUE_INT && kind != VALUE_STRING)
        return error_new(ERROR_INVALID, "ExpirationTTL: it is a duration, such as \"1h\"");
    if (!lifetime_ns && !body->expiry_ns)
        return NULL;
    if (body->expiry_ns)
        lifetime_ns = saturating_add(body->expiry_ns, -token->create_time_ns);
    if (lifetime_ns < config->token_min_ttl_ns || lifetime_ns > config->token_max_ttl_ns)
        return error_new(ERROR_INVALID,
                         "the token's expiration is %s away, and token_min_expiration_ttl and token_max_expiration_ttl "
                         "allow from %s to %s",
                         duration_format(lifetime_ns).text, duration_format(config->token_min_ttl_ns).text,
                         duration_format(config->token_max_ttl_ns).text);
    token->expiry_ns = saturating_add(token->create_time_ns, lifetime_ns);
    return NULL;
}

static Error *set_grants(const Request *request, const TokenBody *body, AclToken *token)
{
    bool manages = text_equal(body->kind, "management"), has_links = body->policies.count || body->roles.count;
    if (!manages && !text_equal(body->kind, "client"))
        return error_new(ERROR_INVALID, "Type: \"%s\" is neither client nor management", text_or_empty(body->kind));
    if (manages == has_links)
        return error_new(ERROR_INVALID, "%s",
                         manages ? "a management token may do everything, so it has no policies or roles"
                                 : "a client token needs a policy or a role");
    if (strlen(text_or_empty(body->name)) > LONGEST_NAME)
        return error_new(ERROR_INVALID, "Name: it may have %d bytes at most", LONGEST_NAME);
    text_set(&token->name, body->name);
    token->kind = manages ? TOKEN_MANAGEMENT : TOKEN_CLIENT;
    strings_free(&token->policies);
    records_free(&token->roles);
    VEC_EACH (name, &body->policies)
        strings_add(&token->policies, name);
    VEC_EACH (link, &body->roles) {
        const AclRole *role = text_is_empty(link->id) ? state_acl_role_named(request->state, link->name)
                                                      : state_acl_role(request->state, link->id);
        if (!role)
            return error_new(ERROR_INVALID, "Roles: cannot find role \"%s\"",
                             text_or(link->id, text_or_empty(link->name)));
        acl_links_add_role(&token->roles, role);
    }
    return NULL;
}

static Error *put_token(Request *request)
{
    AUTO_RECORD TokenBody *body = NULL;
    TRY(acl_check_enabled(request));
    TRY(request_record(request, &token_body_type, &body));
    const char *accessor = text_or(body->accessor, request->argument);
    if (*request->argument && !text_equal(accessor, request->argument))
        return error_new(ERROR_INVALID, "AccessorID: the path and the body name different tokens");
    const AclToken *present = state_acl_token(request->state, accessor);
    if (*accessor)
        TRY(acl_check_found(request, TABLE_ACL_TOKENS, "token", present));
    if (present && body->expiry_ns && body->expiry_ns != present->expiry_ns)
        return error_new(ERROR_INVALID, "ExpirationTime: a token's cannot be changed");
    AUTO_RECORD AclToken *token = present ? record_clone(present) : record_new(&acl_token_type);
    TRY(set_grants(request, body, token));
    if (!present) {
        token->global = body->global;
        token->salt = id_new();
        give_identity(request, token, ID_TEXT(secret_derive(exchange_secret(request->exchange), token->salt)));
        TRY(set_expiry(request, body, token));
    }
    return request_submit(request, &(EditAcl){RECORD_OF(edit_acl_type), .token = token, .replaces = present},
                          reply_stored);
}

static Error *delete_token(Request *request)
{
    AclToken *token = state_acl_token(request->state, request->argument);
    TRY(acl_check_found(request, TABLE_ACL_TOKENS, "token", token));
    return request_submit(request, &(EditAcl){RECORD_OF(edit_acl_type), .token = token, .remove = true}, NULL);
}

const Route acl_token_routes[] = {
    {"PUT", "/v1/acl/bootstrap", ON_SERVER, "", ABOUT_CLUSTER, bootstrap},
    {"GET", "/v1/acl/tokens", ON_SERVER, "management", ABOUT_CLUSTER, list_tokens},
    {"GET", "/v1/acl/token/self", ON_SERVER, "known", ABOUT_CLUSTER, get_own_token},
    {"GET", "/v1/acl/token/*", ON_SERVER, "known", ABOUT_CLUSTER, get_token},
    {"PUT", "/v1/acl/token", ON_SERVER, "management", ABOUT_CLUSTER, put_token},
    {"PUT", "/v1/acl/token/*", ON_SERVER, "management", ABOUT_CLUSTER, put_token},
    {"DELETE", "/v1/acl/token/*", ON_SERVER, "management", ABOUT_CLUSTER, delete_token},
    {0},
};
