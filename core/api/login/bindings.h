/* From the claims of a JWT that is believed, to what its holder gets. */
#pragma once

#include "state/acl.h"

#define DEFAULT_TOKEN_NAME "${auth_method_type}-${auth_method_name}"

/* An error unless the selector and the name can be read, and the name uses only claims that the method maps. */
MUST_USE Error *binding_rule_validate(const BindingRule *rule, const AuthMethod *method);
MUST_USE Error *token_name_validate(const AuthMethod *method);

/* Gives the token its name, and the type, roles and policies of the method's rules. It is an error if there are none.
 */
MUST_USE Error *bindings_apply(const State *state, const AuthMethod *method, const json_t *claims, AclToken *token);
