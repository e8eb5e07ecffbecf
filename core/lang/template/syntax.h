/* A template as it is parsed and run. Private to this folder. All of it lives in the run's memory. */
#pragma once

#include "lang/template/functions.h"

typedef enum {
    TOKEN_END,   /* of the template, or after an error */
    TOKEN_TEXT,  /* between actions */
    TOKEN_OPEN,  /* the left delimiter */
    TOKEN_CLOSE, /* the right one */
    TOKEN_WORD,
    TOKEN_FIELD,    /* .name; `text` lacks the dot */
    TOKEN_VARIABLE, /* $name, or $ */
    TOKEN_DOT,
    TOKEN_CONSTANT,
    TOKEN_SIGN, /* one of ( ) | , = := */
} TokenKind;

typedef struct {
    TokenKind kind;
    Span text;
    Datum constant;
    int line;
    bool after_space;
} Token;

/* A copy can be taken, to go back to. */
typedef struct {
    Run *run;
    Span rest, left, right;
    int line, action_line; /* the latter is 0 outside an action */
} Scanner;

/* Comments and trimmed white space do not show. */
Token scan(Scanner *scanner);

typedef struct Name Name;
struct Name {
    Name *next;
    Span text;
};

typedef struct Pipeline Pipeline;
typedef struct Operand Operand;
struct Operand {
    Operand *next;
    enum {
        OPERAND_CONSTANT,
        OPERAND_DOT,
        OPERAND_VARIABLE,
        OPERAND_FUNCTION,
        OPERAND_PIPELINE
    } kind;
    union {
        Datum constant;
        size_t slot; /* among the variables in scope, of which $ is the first */
        const Function *function;
        const Pipeline *pipeline;
    };
    Name *fields;
    int line;
};

typedef struct Stage Stage;
struct Stage {
    Stage *next;
    Operand *operands;
};

struct Pipeline {
    Stage *stages;
    size_t slots[2], slot_count; /* the variables that it sets */
};

typedef struct Statement Statement;
struct Statement {
    Statement *next;
    enum {
        STATEMENT_TEXT,
        STATEMENT_ACTION,
        STATEMENT_IF,
        STATEMENT_WITH,
        STATEMENT_RANGE,
        STATEMENT_TEMPLATE,
        STATEMENT_BREAK,
        STATEMENT_CONTINUE
    } kind;
    Span text; /* or a template's name */
    const Pipeline *pipeline;
    Statement *body, *otherwise;
    int line;
};

struct Body {
    Statement *statements;
    size_t slot_count;
};

/* Puts what it defines in the run. */
const Body *parse(Run *run, Span text);
/* Runs the template of this name, with `dot` as its data. */
void execute_named(Run *run, Span name, Datum dot, Buf *out);
