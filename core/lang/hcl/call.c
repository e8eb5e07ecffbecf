/* Finds a function, checks its arguments and runs it. */
#include "base/data/text.h"
#include "lang/hcl/functions.h"

static const Function *const tables[] = {text_functions,     collection_functions, format_functions, number_functions,
                                         encoding_functions, file_functions,       crypto_functions, network_functions,
                                         time_functions,     yaml_functions};

void *call_fail(Call *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *cause = xvasprintf(format, arguments);
    va_end(arguments);
    return hcl_error(call->hcl, call->expression->span, "%s(): %s", call->expression->call.name, cause);
}

const HclValue *call_checked_string(Call *call, const char *bytes, size_t size)
{
    if (memchr(bytes, 0, size) || !utf8_is_valid(bytes, size))
        return call_fail(call, "the result is not text: it is not UTF-8, or has a NUL byte");
    return hcl_string(call->hcl, bytes, size);
}

/* These three choose what to evaluate. */
static const HclValue *eval_try(Call *call, const HclScope *scope)
{
    const HclExprs *arguments = &call->expression->call.arguments;
    for (size_t i = 0; i + 1 < arguments->count; i++) {
        const HclValue *value = hcl_eval_quietly(call->hcl, arguments->items[i], scope);
        if (value)
            return value;
    }
    return arguments->count ? hcl_eval(call->hcl, vec_last(arguments), scope) : call_fail(call, "needs an argument");
}

static const HclValue *eval_can(Call *call, const HclScope *scope)
{
    const HclExprs *arguments = &call->expression->call.arguments;
    if (arguments->count != 1)
        return call_fail(call, "takes 1 argument, not %zu", arguments->count);
    return hcl_bool(hcl_eval_quietly(call->hcl, arguments->items[0], scope));
}

static const HclValue *eval_convert(Call *call, const HclScope *scope)
{
    const HclExprs *arguments = &call->expression->call.arguments;
    if (arguments->count != 2)
        return call_fail(call, "takes a value and a type");
    const HclValue *value = hcl_eval(call->hcl, arguments->items[0], scope);
    const HclType *type = hcl_type(call->hcl, arguments->items[1]);
    return value && type ? hcl_convert(call->hcl, value, type, arguments->items[0]->span, "the value") : NULL;
}

static const struct {
    const char *name;
    const HclValue *(*eval)(Call *call, const HclScope *scope);
} lazy_functions[] = {{"try", eval_try}, {"can", eval_can}, {"convert", eval_convert}};

/* Functions that people know from Terraform. */
static const char *const replacements[][2] = {
    {"tostring", "convert(x, string)"},
    {"tonumber", "convert(x, number)"},
    {"tobool", "convert(x, bool)"},
    {"tolist", "convert(x, list(string))"},
    {"toset", "convert(x, set(string))"},
    {"tomap", "convert(x, map(string))"},
    {"list", "[a, b]"},
    {"map", "{ key = value }"},
    {"templatefile", "a heredoc or file()"},
    {"env", "a variable, set with NOMAD_VAR_name"},
    {"uuid", "uuidv4()"},
};

static const Function *find_function(Hcl *hcl, const HclExpr *expression)
{
    const char *name = expression->call.name;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const Function *function = tables[i]; function->name; function++)
            if (*function->name == *name && strcmp(function->name, name) == 0)
                return function;

    HclSpan span = {expression->span.start, expression->span.start + (uint32_t)strlen(name)};
    for (size_t i = 0; i < COUNT_OF(replacements); i++)
        if (text_equal(name, replacements[i][0]))
            return hcl_error(hcl, span, "there is no function %s; use %s", name, replacements[i][1]);
    Suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(tables) && hcl_spend(hcl, 100); i++)
        for (const Function *function = tables[i]; function->name; function++)
            suggestion_offer(&suggestion, function->name);
    for (size_t i = 0; i < COUNT_OF(lazy_functions); i++)
        suggestion_offer(&suggestion, lazy_functions[i].name);
    return hcl_error(hcl, span, "there is no function %s%s", name, hcl_hint(hcl, suggestion.best));
}

static const HclValue *convert_argument(Hcl *hcl, const HclValue *value, char parameter, HclSpan span)
{
    static const char what[] = "this argument", typed[] = "snaLlS";
    static const HclType *const types[] = {&hcl_string_type,      &hcl_number_type, &hcl_null,
                                           &hcl_string_list_type, &hcl_list_type,   &hcl_set_type};
    int64_t integer;
    switch (parameter) {
    case '?':
        return value;
    case 'i':
        return hcl_require_int(hcl, value, span, what, &integer) ? hcl_int(hcl, integer) : NULL;
    case 'm':
        return hcl_is_mapping(value)
                   ? value
                   : hcl_error(hcl, span, "%s must be a map, not %s", what, hcl_kind_name(value->kind));
    case 'q':
    case 'c':
        if (hcl_is_sequence(value) && (parameter == 'c' || value->kind != HCL_SET))
            return value;
        return hcl_error(hcl, span, "%s must be a list, not %s", what, hcl_kind_name(value->kind));
    default:
        value = hcl_require(hcl, value, types[strchr(typed, parameter) - typed], span, what);
        /* Most functions read all of a string. */
        return value && parameter == 's' && !hcl_spend(hcl, value->size / 16) ? NULL : value;
    }
}

static bool eval_arguments(Hcl *hcl, const HclExpr *expression, const HclScope *scope, HclValues *values)
{
    const HclExprs *arguments = &expression->call.arguments;
    VEC_EACH (argument, arguments) {
        const HclValue *value = hcl_eval(hcl, argument, scope);
        if (value)
            vec_push(values, value);
    }
    if (values->count < arguments->count || !expression->call.spread || !values->count)
        return values->count == arguments->count;
    const HclValue *spread = convert_argument(hcl, vec_pop(values), 'c', vec_last(arguments)->span);
    if (spread && hcl_spend(hcl, spread->count))
        VEC_EACH (item, spread)
            vec_push(values, item);
    return spread;
}

static bool check_arguments(Call *call, const char *parameters)
{
    bool variadic = text_ends_with(parameters, "*");
    size_t fixed = strlen(parameters) - (variadic ? 2 : 0);
    if (variadic ? call->count < fixed : call->count != fixed)
        return call_fail(call, "takes %s%zu argument%s, not %zu", variadic ? "at least " : "", fixed,
                         fixed == 1 ? "" : "s", call->count);
    const HclExprs *written = &call->expression->call.arguments;
    bool sound = true;
    for (size_t i = 0; i < call->count; i++) {
        HclSpan span = written->items[MIN(i, written->count - 1)]->span;
        sound &= (call->arguments[i] =
                      convert_argument(call->hcl, call->arguments[i], parameters[MIN(i, fixed)], span)) != NULL;
    }
    return sound;
}

const HclValue *hcl_eval_call(Hcl *hcl, const HclExpr *expression, const HclScope *scope)
{
    Call call = {.hcl = hcl, .expression = expression};
    if (hcl->constants_only)
        return hcl_error(hcl, expression->span, "only a constant is allowed here; compute the value in a locals block");
    for (size_t i = 0; i < COUNT_OF(lazy_functions); i++)
        if (call_is(&call, lazy_functions[i].name))
            return expression->call.spread ? call_fail(&call, "takes no ...") : lazy_functions[i].eval(&call, scope);

    const Function *function = find_function(hcl, expression);
    AUTO_VEC HclValues arguments = {0};
    if (!function || !eval_arguments(hcl, expression, scope, &arguments))
        return NULL;
    call.arguments = arguments.items;
    call.count = arguments.count;
    hcl->at = expression->span;
    return check_arguments(&call, function->parameters) && hcl_spend(hcl, 4) ? function->run(&call) : NULL;
}
