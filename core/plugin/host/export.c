/* Turns the core's value tree into the SDK's. */
#include "plugin/host/export.h"

typedef struct {
    OrchValue *nodes;
    char *text;
} Space;

static size_t child_count(const Value *value)
{
    ValueKind kind = value_kind(value);
    return kind == VALUE_LIST ? value->list.count : kind == VALUE_MAP ? value->map.count : 0;
}

static const Value *child_at(const Value *value, size_t at, const char **key)
{
    *key = value->kind == VALUE_MAP ? value->map.items[at].key : NULL;
    return value->kind == VALUE_MAP ? value->map.items[at].value : value->list.items[at];
}

static void measure(const Value *value, const char *key, size_t *nodes, size_t *text_size)
{
    ++*nodes;
    *text_size += (key ? strlen(key) + 1 : 0) + (value_kind(value) == VALUE_STRING ? strlen(value->string) + 1 : 0);
    for (size_t i = 0; i < child_count(value); i++) {
        const Value *child = child_at(value, i, &key);
        measure(child, key, nodes, text_size);
    }
}

static const char *place_text(Space *space, const char *text)
{
    size_t size = strlen(text) + 1;
    space->text += size;
    return memcpy(space->text - size, text, size);
}

static OrchValue *place(Space *space, const Value *value, const char *key)
{
    static const OrchType types[] = {
        [VALUE_NULL] = ORCH_NULL,     [VALUE_BOOL] = ORCH_BOOL, [VALUE_INT] = ORCH_INT, [VALUE_FLOAT] = ORCH_FLOAT,
        [VALUE_STRING] = ORCH_STRING, [VALUE_LIST] = ORCH_LIST, [VALUE_MAP] = ORCH_MAP,
    };
    OrchValue *node = space->nodes++;
    *node = (OrchValue){.size = sizeof *node, .type = types[value_kind(value)]};
    node->key = key ? place_text(space, key) : NULL;
    if (node->type == ORCH_STRING)
        node->string = place_text(space, value->string);
    else if (node->type == ORCH_FLOAT)
        node->number = value->real;
    else if (node->type == ORCH_INT || node->type == ORCH_BOOL)
        node->integer = node->type == ORCH_INT ? value->integer : value->boolean;

    const OrchValue **link = &node->first;
    for (size_t i = 0; i < child_count(value); i++) {
        const Value *child = child_at(value, i, &key);
        OrchValue *placed = place(space, child, key);
        *link = placed;
        link = &placed->next;
    }
    return node;
}

OrchValue *value_export(const Value *value)
{
    size_t nodes = 0, text_size = 0;
    measure(value, NULL, &nodes, &text_size);
    OrchValue *memory = xmalloc(nodes * sizeof *memory + text_size);
    Space space = {memory, (char *)(memory + nodes)};
    place(&space, value, NULL);
    return memory;
}

Value *value_import(const OrchValue *value)
{
    switch (value->type) {
    case ORCH_BOOL:
        return value_bool(value->integer != 0);
    case ORCH_INT:
        return value_int(value->integer);
    case ORCH_FLOAT:
        return value_float(value->number);
    case ORCH_STRING:
        return value_string(value->string);
    case ORCH_LIST:
    case ORCH_MAP:
        break;
    default:
        return value_new(VALUE_NULL);
    }
    Value *parent = value_new(value->type == ORCH_LIST ? VALUE_LIST : VALUE_MAP);
    ORCH_EACH (item, value) {
        if (value->type == ORCH_LIST)
            value_append(parent, value_import(item));
        else
            value_set(parent, item->key, value_import(item));
    }
    return parent;
}
