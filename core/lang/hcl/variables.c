/* Gives variables their values, and evaluates locals in the order that they need each other. */
#include "lang/hcl/variables.h"

#include "base/data/text.h"
#include "lang/hcl/convert.h"

typedef enum {
    WAITING,
    EVALUATING,
    SETTLED
} Progress;

/* A variable or a local. */
typedef struct {
    const char *name;
    const HclItem *item;
    const HclType *type; /* of a variable: declared, or that of its default */
    bool type_is_declared, given, from_environment;
    Progress progress;
    const HclValue *value; /* NULL after an error */
} Definition;

/* The scope `var` or `local`. */
typedef struct {
    HclScope scope;
    const char *noun;
    Definition **sorted;
    size_t count;
    const HclValue *whole;
} Definitions;

typedef VEC(Definition *) DefinitionVec;

static Definition *find_definition(const Definitions *definitions, const char *name)
{
    for (size_t low = 0, high = definitions->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = strcmp(name, definitions->sorted[middle]->name);
        if (order == 0)
            return definitions->sorted[middle];
        *(order < 0 ? &high : &low) = middle + (order > 0);
    }
    return NULL;
}

static const char *suggest_definition(Hcl *hcl, const Definitions *definitions, const char *name)
{
    Suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < definitions->count && !hcl->muted && hcl_spend(hcl, 10); i++)
        suggestion_offer(&suggestion, definitions->sorted[i]->name);
    return hcl_hint(hcl, suggestion.best);
}

static const HclValue *settle(Hcl *hcl, const Definitions *locals, Definition *local, HclSpan use)
{
    if (local->progress == EVALUATING)
        return hcl_error(hcl, use, "local.%s depends on itself", local->name);
    if (local->progress == WAITING) {
        local->progress = EVALUATING;
        local->value = hcl_attribute(hcl, (HclScoped){local->item, &locals->scope});
        /* A failure that nobody heard of is met again, and reported, when the local's own turn comes. */
        local->progress = !local->value && hcl->muted ? WAITING : SETTLED;
    }
    return local->value;
}

static const HclValue *look_up(Hcl *hcl, const HclScope *scope, const HclExpr *key)
{
    Definitions *definitions = CONTAINER_OF(scope, Definitions, scope);
    if (key) {
        const HclValue *name = hcl_require(hcl, key->value, &hcl_string_type, key->span, "a name");
        Definition *found = name ? find_definition(definitions, name->text) : NULL;
        if (name && !found)
            return hcl_error(hcl, key->span, "there is no %s \"%s\"%s", definitions->noun, name->text,
                             suggest_definition(hcl, definitions, name->text));
        return found ? settle(hcl, definitions, found, key->span) : NULL;
    }
    if (definitions->whole)
        return definitions->whole;
    AUTO_VEC HclValues pairs = {0};
    HclSpan use = hcl->at;
    for (size_t i = 0; i < definitions->count; i++) {
        vec_push(&pairs, hcl_text(hcl, definitions->sorted[i]->name));
        vec_push(&pairs, settle(hcl, definitions, definitions->sorted[i], use));
        if (!vec_last(&pairs) || !hcl_spend(hcl, 1))
            return NULL;
    }
    return definitions->whole = hcl_mapping(hcl, HCL_OBJECT, &pairs);
}

static int compare_definitions(const void *a, const void *b)
{
    const Definition *first = *(Definition *const *)a, *second = *(Definition *const *)b;
    int order = strcmp(first->name, second->name);
    return order ? order : COMPARE(first->item->span.start, second->item->span.start);
}

/* Of two with one name, the later counts. */
static Definitions *make_scope(Hcl *hcl, const DefinitionVec *list, const HclScope *outer)
{
    Definitions *definitions = HCL_NEW(hcl, Definitions);
    *definitions = (Definitions){.scope = {.outer = outer, .name = outer ? "local" : "var", .look_up = look_up},
                                 .noun = outer ? "local" : "variable",
                                 .sorted = HCL_COPY_VEC(hcl, list)};
    Definition **sorted = definitions->sorted;
    qsort(sorted, list->count, sizeof(void *), compare_definitions);
    for (size_t i = 0; i < list->count; i++) {
        if (i + 1 < list->count && text_equal(sorted[i]->name, sorted[i + 1]->name))
            (outer ? hcl_warning : hcl_error)(hcl, sorted[i + 1]->item->span, "an earlier %s is called \"%s\" too",
                                              definitions->noun, sorted[i]->name);
        else
            sorted[definitions->count++] = sorted[i];
    }
    return definitions;
}

static Definition *define(Hcl *hcl, DefinitionVec *list, const char *name, const HclItem *item, Progress progress)
{
    Definition *definition = HCL_NEW(hcl, Definition);
    *definition = (Definition){.name = name, .item = item, .type = &hcl_null, .progress = progress};
    vec_push(list, definition);
    return definition;
}

/* A key, at any depth, that the conversion to an object's type left out; or NULL. */
static const char *find_lost_key(const HclValue *given, const HclValue *kept)
{
    const char *lost = NULL;
    for (size_t i = 0; !lost && given != kept && hcl_is_collection(given) && i < given->count; i++) {
        if (hcl_is_mapping(given) && !hcl_member(kept, given->keys[i]->text))
            return given->keys[i]->text;
        lost = find_lost_key(given->items[i],
                             hcl_is_mapping(given) ? hcl_member(kept, given->keys[i]->text) : kept->items[i]);
    }
    return lost;
}

static void give(Hcl *hcl, Definition *variable, const HclValue *value, HclSpan span)
{
    variable->given = true;
    variable->from_environment = false;
    const char *what =
        hcl_printf(hcl, "var.%s%s", variable->name,
                   variable->type_is_declared || !variable->value ? "" : ", which has the type of its default,");
    variable->value = value ? hcl_convert(hcl, value, variable->type, span, what) : NULL;
    bool is_inferred = variable->value && !variable->type_is_declared && !hcl->stopped;
    const char *lost = is_inferred ? find_lost_key(value, variable->value) : NULL;
    if (lost)
        hcl_warning(hcl, span, "%s drops the key \"%s\"; give the variable a type such as map(string)", what, lost);
}

static void give_default(Hcl *hcl, Definition *variable, const HclExpr *expression)
{
    give(hcl, variable, hcl_eval_constant(hcl, expression), expression->span);
    if (variable->value && !variable->type_is_declared)
        variable->type = variable->value;
}

static void declare_variable(Hcl *hcl, DefinitionVec *variables, const HclItem *block)
{
    static const char *const names[] = {"type", "default", "description", "validation", NULL};
    if (!hcl_is_identifier(hcl_label(block)))
        hcl_error(hcl, block->labels.items[0]->span,
                  "a variable's name has letters, digits, _ and -, and starts with a letter or _");
    Definition *variable = define(hcl, variables, hcl_label(block), block, SETTLED);
    for (size_t i = 0; i < block->value->body.count; i++)
        hcl_require_known(hcl, &block->value->body.items[i], names, "a variable");
    const HclItem *type = hcl_find_item(block->value, "type"), *initial = hcl_find_item(block->value, "default");
    const HclType *declared = type ? hcl_type(hcl, type->value) : NULL;
    variable->type = declared ? declared : &hcl_null;
    variable->type_is_declared = type;
    if (initial)
        give_default(hcl, variable, initial->value);
}

static void collect(Hcl *hcl, const HclItem *item, DefinitionVec *variables, DefinitionVec *locals)
{
    bool single = hcl_item_is(item, "variable"), local = hcl_item_is(item, "locals");
    if (!single && !local && !hcl_item_is(item, "variables"))
        return;
    AUTO_VEC HclItems blocks = hcl_blocks(hcl, (HclScoped){item, NULL}, single);
    VEC_EACH (block, &blocks) {
        const HclExpr *body = block.item->value;
        if (single)
            declare_variable(hcl, variables, block.item);
        for (const HclItem *each = body->body.items; !single && each && each < body->body.items + body->body.count;
             each++) {
            if (hcl_item_is_comment(each))
                continue;
            if (local)
                define(hcl, locals, each->name, each, WAITING);
            else
                give_default(hcl, define(hcl, variables, each->name, each, SETTLED), each->value);
        }
    }
}

static Definition *find_given(Hcl *hcl, const Definitions *variables, const HclInputs *inputs, const char *name,
                              HclSpan span)
{
    Definition *variable = find_definition(variables, name);
    if (!variable)
        (inputs->lenient ? hcl_warning : hcl_error)(hcl, span,
                                                    "a value is given for \"%s\", but the job has no such variable%s",
                                                    name, suggest_definition(hcl, variables, name));
    return variable;
}

/* Text is the value itself, unless the variable holds a collection: then it is an expression. */
static void give_text(Hcl *hcl, Definition *variable, const char *origin, const char *text)
{
    const HclSource *source = hcl_add_source(hcl, hcl_printf(hcl, "%s%s", origin, variable->name), text, strlen(text));
    const HclValue *value = NULL;
    if (source && !hcl_is_collection(variable->type)) {
        value = hcl_text(hcl, utf8_is_valid(text, strlen(text)) ? text : source->text);
    } else {
        const HclExpr *expression = hcl_parse_expression(hcl, source);
        value = expression ? hcl_eval_constant(hcl, expression) : NULL;
    }
    give(hcl, variable, value, source ? (HclSpan){source->base, source->base + source->size} : (HclSpan){0});
}

static void give_inputs(Hcl *hcl, const Definitions *variables, const HclInputs *inputs)
{
    Definition *variable;
    VEC_EACH (pair, inputs->environment) {
        if ((variable = find_definition(variables, pair.key))) {
            give_text(hcl, variable, "NOMAD_VAR_", pair.value);
            variable->from_environment = true;
        }
    }
    for (size_t i = 0; i < inputs->file_count; i++) {
        const HclSource *file = inputs->files[i];
        const HclExpr *body = hcl_source_is_json(file) ? hcl_parse_json(hcl, file, false) : hcl_parse_body(hcl, file);
        if (!body)
            continue;
        VEC_EACH (item, &body->body) {
            if (hcl_item_is_block(&item))
                hcl_error(hcl, item.span, "a file of values has only lines such as NAME = VALUE, and no blocks");
            else if (!hcl_item_is_comment(&item) &&
                     (variable = find_given(hcl, variables, inputs, item.name, item.span)))
                give(hcl, variable, hcl_eval_constant(hcl, item.value), item.value->span);
        }
    }
    VEC_EACH (pair, inputs->flags)
        if ((variable = find_given(hcl, variables, inputs, pair.key, (HclSpan){0})))
            give_text(hcl, variable, "-var ", pair.value);
}

static void apply_validation(Hcl *hcl, const Definition *variable, HclScoped rule)
{
    static const char *const names[] = {"condition", "error_message", NULL};
    const HclExpr *body = rule.item->value;
    for (size_t i = 0; i < body->body.count; i++)
        hcl_require_known(hcl, &body->body.items[i], names, "a validation block");
    const HclItem *condition = hcl_find_item(body, "condition"), *message = hcl_find_item(body, "error_message");
    if (!condition || !message) {
        hcl_error(hcl, rule.item->span, "a validation block needs a condition and an error_message");
        return;
    }
    const HclValue *holds = hcl_attribute(hcl, (HclScoped){condition, rule.scope});
    if (!(holds = hcl_require(hcl, holds, &hcl_bool_type, condition->value->span, "a condition")) || holds->boolean)
        return;
    const HclValue *text = hcl_attribute(hcl, (HclScoped){message, rule.scope});
    if ((text = hcl_require(hcl, text, &hcl_string_type, message->value->span, "\"error_message\"")))
        hcl_error(hcl, condition->value->span, "the value of var.%s is not valid: %s", variable->name, text->text);
}

static void check_variable(Hcl *hcl, const Definition *variable, const HclScope *scope)
{
    if (!variable->given)
        hcl_error(hcl, variable->item->span,
                  "the variable \"%s\" has no value; give it a default, or pass -var %s=VALUE", variable->name,
                  variable->name);
    const HclExpr *body = variable->item->value;
    for (size_t i = 0; variable->value && body->kind == EXPR_BODY && i < body->body.count; i++) {
        if (!hcl_item_is(&body->body.items[i], "validation"))
            continue;
        AUTO_VEC HclItems rules = hcl_blocks(hcl, (HclScoped){&body->body.items[i], scope}, false);
        VEC_EACH (rule, &rules)
            apply_validation(hcl, variable, rule);
    }
}

const HclScope *hcl_variables(Hcl *hcl, const HclExpr *body, const HclInputs *inputs)
{
    AUTO_VEC DefinitionVec variable_list = {0};
    AUTO_VEC DefinitionVec local_list = {0};
    for (size_t i = 0; i < body->body.count; i++)
        collect(hcl, &body->body.items[i], &variable_list, &local_list);

    const Definitions *variables = make_scope(hcl, &variable_list, NULL);
    give_inputs(hcl, variables, inputs);
    for (size_t i = 0; i < variables->count; i++)
        check_variable(hcl, variables->sorted[i], &variables->scope);

    const Definitions *locals = make_scope(hcl, &local_list, &variables->scope);
    VEC_EACH (local, &local_list)
        settle(hcl, locals, local, local->item->span);
    return &locals->scope;
}

bool hcl_variable_is_from_environment(const HclScope *scope, const char *variable)
{
    const Definition *found = find_definition(CONTAINER_OF(scope->outer, Definitions, scope), variable);
    return found && found->from_environment;
}
