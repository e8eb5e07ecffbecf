/* Runs a parsed template. */
#include "lang/template/syntax.h"

typedef struct {
    Run *run;
    Datum *slots;
    Buf *out;
} Frame;

typedef enum {
    FLOW_ON,
    FLOW_BREAK,
    FLOW_CONTINUE
} Flow;

typedef VEC(Datum) Arguments;

static Datum evaluate_pipeline(Frame *frame, const Pipeline *pipeline, Datum dot);
static Datum evaluate(Frame *frame, const Operand *operand, const Operand *rest, const Datum *piped, Datum dot);

/* `receiver` and `piped` may be NULL. */
static Datum call(Frame *frame, const Function *function, const Datum *receiver, const Operand *rest,
                  const Datum *piped, Datum dot)
{
    Run *run = frame->run;
    int line = run->line;
    AUTO_VEC Arguments arguments = {0};
    if (receiver)
        vec_push(&arguments, *receiver);
    for (; rest && !run->error; rest = rest->next) {
        vec_push(&arguments, evaluate(frame, rest, NULL, NULL, dot));
        if (function_is_decided(function, vec_last(&arguments)))
            return vec_last(&arguments);
    }
    if (piped)
        vec_push(&arguments, *piped);
    run->line = line;
    return function_call(run, function, arguments.items, arguments.count);
}

static Datum read_field(Run *run, Datum owner, Span name)
{
    const Datum *found = map_find(owner, name);
    if (found)
        return *found;
    if (owner.kind != DATUM_MAP)
        return fail(run, "cannot read .%s of %s", name.data, kind_name(owner.kind));
    if (owner.collection->shape == SHAPE_STRUCT || owner.collection->shape == SHAPE_METADATA) {
        AUTO_BUF Buf known = {0};
        EACH_ENTRY (entry, run, owner)
            buf_printf(&known, " .%s", entry.key.data);
        return fail(run, "there is no field .%s; there are%s", name.data, buf_text(&known));
    }
    if (run->block->error_on_missing_key)
        return fail(run, "the map has no entry for the key \"%s\"", name.data);
    return missing_value(owner);
}

static Datum evaluate_base(Frame *frame, const Operand *operand, Datum dot)
{
    switch (operand->kind) {
    case OPERAND_CONSTANT:
        return operand->constant;
    case OPERAND_DOT:
        return dot;
    case OPERAND_VARIABLE:
        return frame->slots[operand->slot];
    case OPERAND_FUNCTION:
        return call(frame, operand->function, NULL, NULL, NULL, dot);
    default:
        return evaluate_pipeline(frame, operand->pipeline, dot);
    }
}

/* `rest` and `piped` are the arguments, for the function or method that the operand ends in. */
static Datum evaluate(Frame *frame, const Operand *operand, const Operand *rest, const Datum *piped, Datum dot)
{
    Run *run = frame->run;
    run->line = operand->line;
    if (!spend(run, 1))
        return NIL;
    if (operand->kind == OPERAND_FUNCTION && !operand->fields)
        return call(frame, operand->function, NULL, rest, piped, dot);
    Datum value = evaluate_base(frame, operand, dot);
    if (value.kind == DATUM_NIL && operand->fields && !run->block->error_on_missing_key)
        return NIL;
    for (const Name *field = operand->fields; field && spend(run, 1); field = field->next) {
        const Function *method = method_find(value, field->text.data);
        if (method && !field->next)
            return call(frame, method, &value, rest, piped, dot);
        value = method ? call(frame, method, &value, NULL, NULL, dot) : read_field(run, value, field->text);
    }
    return rest || piped ? fail(run, "%s is not a function, and takes no arguments", kind_name(value.kind)) : value;
}

static Datum evaluate_pipeline(Frame *frame, const Pipeline *pipeline, Datum dot)
{
    if (!descend(frame->run))
        return NIL;
    Datum value = NIL;
    for (const Stage *stage = pipeline->stages; stage && !frame->run->error; stage = stage->next)
        value = evaluate(frame, stage->operands, stage->operands->next, stage == pipeline->stages ? NULL : &value, dot);
    for (size_t at = 0; at < pipeline->slot_count; at++)
        frame->slots[pipeline->slots[at]] = value;
    frame->run->depth--;
    return value;
}

static Flow execute(Frame *frame, const Statement *statement, Datum dot);

static Flow execute_range(Frame *frame, const Statement *statement, Datum dot)
{
    const Pipeline *pipeline = statement->pipeline;
    Datum over = evaluate_pipeline(frame, pipeline, dot);
    bool counts = over.kind == DATUM_INT;
    if (!counts && !is_collection(over) && over.kind != DATUM_NIL)
        fail(frame->run, "range cannot go over %s", kind_name(over.kind));
    if (counts && pipeline->slot_count > 1)
        fail(frame->run, "a range over an integer has only one variable");
    int64_t count = counts ? over.integer : (int64_t)count_of(over);
    if (count <= 0)
        return execute(frame, statement->otherwise, dot);
    /* The body may change a map, so the loop goes over a copy. */
    AUTO_FREE Entry *entries = counts ? NULL : xmemdup(over.collection->items, count_of(over) * sizeof(Entry));
    spend(frame->run, count_of(over));
    for (int64_t at = 0; at < count && spend(frame->run, 1); at++) {
        Datum item = entries ? entries[at].value : INTEGER(at);
        if (pipeline->slot_count)
            frame->slots[pipeline->slots[pipeline->slot_count - 1]] = item;
        if (pipeline->slot_count > 1 && entries)
            frame->slots[pipeline->slots[0]] =
                over.kind == DATUM_MAP ? (Datum){.kind = DATUM_STRING, .text = entries[at].key} : INTEGER(at);
        if (execute(frame, statement->body, item) == FLOW_BREAK)
            break;
    }
    return FLOW_ON;
}

static Flow execute_branch(Frame *frame, const Statement *statement, Datum dot)
{
    for (;;) {
        Datum value = evaluate_pipeline(frame, statement->pipeline, dot);
        if (is_true(value))
            return execute(frame, statement->body, statement->kind == STATEMENT_WITH ? value : dot);
        const Statement *otherwise = statement->otherwise;
        if (!otherwise || otherwise->kind != statement->kind || otherwise->next)
            return execute(frame, otherwise, dot);
        statement = otherwise;
    }
}

static Flow execute_one(Frame *frame, const Statement *statement, Datum dot)
{
    Run *run = frame->run;
    switch (statement->kind) {
    case STATEMENT_TEXT:
        emit(run, frame->out, statement->text);
        return FLOW_ON;
    case STATEMENT_ACTION: {
        Datum value = evaluate_pipeline(frame, statement->pipeline, dot);
        if (!statement->pipeline->slot_count && value.kind == DATUM_NIL)
            emit(run, frame->out, span_of("<no value>"));
        else if (!statement->pipeline->slot_count)
            print_datum(run, frame->out, value);
        return FLOW_ON;
    }
    case STATEMENT_RANGE:
        return execute_range(frame, statement, dot);
    case STATEMENT_TEMPLATE:
        execute_named(run, statement->text,
                      statement->pipeline ? evaluate_pipeline(frame, statement->pipeline, dot) : NIL, frame->out);
        return FLOW_ON;
    case STATEMENT_BREAK:
        return FLOW_BREAK;
    case STATEMENT_CONTINUE:
        return FLOW_CONTINUE;
    default:
        return execute_branch(frame, statement, dot);
    }
}

static Flow execute(Frame *frame, const Statement *statement, Datum dot)
{
    Flow flow = FLOW_ON;
    if (!descend(frame->run))
        return flow;
    for (; statement && flow == FLOW_ON && spend(frame->run, 1); statement = statement->next) {
        frame->run->line = statement->line;
        flow = execute_one(frame, statement, dot);
    }
    frame->run->depth--;
    return flow;
}

static void execute_body(Run *run, const Body *body, Datum dot, Buf *out)
{
    if (!spend(run, body->slot_count))
        return;
    AUTO_FREE Datum *slots = xcalloc(body->slot_count, sizeof *slots);
    slots[0] = dot;
    execute(&(Frame){run, slots, out}, body->statements, dot);
}

void execute_named(Run *run, Span name, Datum dot, Buf *out)
{
    const Body *body = hash_get(&run->definitions, name.data, name.size);
    run->function = NULL;
    spend(run, name.size / 64);
    if (body)
        execute_body(run, body, dot, out);
    else
        fail(run, "the template \"%s\" is not defined", name.data);
}

static void render(Run *run, Span text)
{
    const Body *body = parse(run, text);
    const char *data = run->world->data;
    execute_body(run, body, data ? parse_json(run, span_of(data), false) : NIL, &run->rendering->text);
}

Error *template_render(const Template *block, const char *text, size_t size, const TemplateWorld *world,
                       Rendering *rendering)
{
    AUTO_RUN Run run = {.block = block, .world = world, .rendering = rendering, .cache = world->cache};
    render(&run, (Span){text, size});
    if (run.needs_own_values) {
        run_free(&run);
        rendering_free(rendering);
        if (world->start_over)
            world->start_over(world->context);
        run = (Run){.block = block, .world = world, .rendering = rendering};
        render(&run, (Span){text, size});
    }
    return rendering->unanswered || rendering->missing.count ? NULL : TAKE(run.error);
}

void rendering_free(Rendering *rendering)
{
    buf_free(&rendering->text);
    strings_free(&rendering->missing);
}
