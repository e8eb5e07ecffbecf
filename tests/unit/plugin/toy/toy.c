/* The table and the rules of the toy interface. */
#include "toy.h"

#include "base/data/text.h"
#include "base/data/units.h"
#include "plugin/check/rules.h"

static const Type traits_type = SDK_TYPE(OrchToy, MEMBER(OrchToy, loudness, INT32));
static const Type greet_arguments =
    TYPE(GreetArguments, MEMBER(GreetArguments, names, STRING_ARRAY), MEMBER(GreetArguments, fd, FD));
static const Type greeting_type = SDK_TYPE(OrchGreeting, MEMBER(OrchGreeting, pid, INT32), CHARS(OrchGreeting, text));
ENDS_WITH(OrchGreeting, text);

INVOKER(invoke_greet, OrchToy, GreetArguments, OrchGreeting)
{
    results->size = sizeof *results;
    return table->greet(plugin->self, call, arguments->names, arguments->fd, results);
}

INVOKER(invoke_wait, OrchToy, void, void)
{
    return table->wait(plugin->self, call);
}

static const PluginMethod methods[] = {
    [TOY_GREET] = {METHOD(OrchToy, greet, invoke_greet), &greet_arguments, &greeting_type, .timeout_ns = MINUTE},
    [TOY_WAIT] = {METHOD(OrchToy, wait, invoke_wait), .timeout_ns = MILLISECOND},
};

static Error *greets_by_name(RuleContext *context)
{
    OrchGreeting greeting = {0};
    GreetArguments arguments = {(const char *[]){"Ada", NULL}, -1};
    TRY(plugin_call(context->plugin, &toy_interface, TOY_GREET, &context->call, &arguments, &greeting));
    REQUIRE(strstr(greeting.text, "Ada"), "\"%s\" does not name Ada", greeting.text);
    return NULL;
}

static const Rule rules[] = {
    {"it greets by name", .check = greets_by_name},
    {0},
};

const Interface toy_interface = {
    .name = "toy",
    .id = ORCH_TOY,
    .table_size = sizeof(OrchToy),
    .runs_on = RUNS_ON_SERVER,
    METHODS(methods),
    .rules = rules,
    .traits = &traits_type,
};
