/* A filter as the parser leaves it for the matcher. */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "api/filter/filter.h"

typedef enum {
    FILTER_AND,
    FILTER_OR,
    FILTER_EQUAL,
    FILTER_CONTAINS,
    FILTER_MATCHES,
    FILTER_EMPTY,
    FILTER_NIL,
    FILTER_ANY,
    FILTER_ALL,
} FilterKind;

enum {
    FILTER_MAX_DEPTH = 32
};

typedef struct {
    /* Either fields, each in the record that the one before holds, or else a name that `any` or `all` has bound. */
    VEC(const Field *) fields;
    size_t binding;
    /* Keys and positions from there on. */
    Strings steps;
} Selector;

struct Filter {
    FilterKind kind;
    bool negated;
    VEC(Filter *) parts; /* the operands of `and` and `or`, or the body of `any` and `all` */
    Selector selector;
    char *value;
    pcre2_code *pattern;
    /* `any` and `all` bind two: the key or position at `binding`, and the item after it. */
    size_t binding;
    bool one_name; /* then the first is the item of a list, or the key of a map */
};
