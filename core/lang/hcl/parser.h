/* What the parsers share: a position in the text, and the words, numbers and escapes of the language. */
#pragma once

#include "lang/hcl/syntax.h"

typedef struct {
    Hcl *hcl;
    const char *text, *at; /* the text ends with its only NUL byte */
    uint32_t base;
    int depth;
    bool in_brackets; /* so newlines are only space */
} Parser;

typedef VEC(const HclExpr *) ExprVec;
typedef VEC(HclItem) ItemVec;

static inline Parser parser_for(Hcl *hcl, const HclSource *source)
{
    return (Parser){.hcl = hcl, .text = source->text, .at = source->text, .base = source->base};
}

/* From `start` to the present position. */
static inline HclSpan parser_span(const Parser *parser, const char *start)
{
    return (HclSpan){parser->base + (uint32_t)(start - parser->text),
                     parser->base + (uint32_t)(parser->at - parser->text)};
}

/* Skips space and comments, and returns the next byte. */
char parser_skip_space(Parser *parser);

static inline char parser_peek(Parser *parser)
{
    char next = *parser->at;
    bool is_token = (next > ' ' && next != '#' && next != '/') || (next == '\n' && !parser->in_brackets);
    return (char)(is_token ? next : parser_skip_space(parser));
}

/* The same, skipping newlines too. */
char parser_peek_past_lines(Parser *parser);
/* These consume the symbol or word if it is next. */
bool parser_accept(Parser *parser, const char *symbol);
bool parser_accept_word(Parser *parser, const char *word);
/* Reports "expected WANTED, but found ...". Returns NULL. */
void *parser_expected(Parser *parser, const char *wanted);
/* Consumes the bracket that closes the one at `opening`, or reports that `wanted` is missing. */
bool parser_close(Parser *parser, const char *opening, const char *wanted);
/* Goes one level deeper, within the limit. The caller lowers `depth` again. */
bool parser_descend(Parser *parser);

/* The size of the identifier that starts here, or 0. */
size_t identifier_size(const char *text);
/* Consumes an identifier, or returns NULL and reports nothing. */
const char *parser_identifier(Parser *parser);
const HclExpr *parser_number(Parser *parser);
/* Consumes true, false or null, or returns NULL and reports nothing. */
const HclExpr *parser_constant(Parser *parser);
/* At a backslash: adds the character that the escape stands for. */
bool parser_escape(Parser *parser, Buf *out, const char *allowed_letters);
/* At a quote: a string with escapes and no templates. */
const HclExpr *parser_plain_string(Parser *parser, const char *allowed_letters);
/* Reports the string that starts at `opening` and runs to the present position. Returns NULL. */
void *parser_unclosed_string(Parser *parser, const char *opening);

typedef struct {
    const char *opening, *marker;
    size_t marker_size;
    bool indented;
} Heredoc;

/* At <<: consumes the rest of the line. */
bool parser_heredoc_start(Parser *parser, Heredoc *heredoc);
/* At the start of a line: consumes it, but not its newline, if it ends the heredoc. */
bool parser_heredoc_end(Parser *parser, const Heredoc *heredoc);
void *parser_unclosed_heredoc(Parser *parser, const Heredoc *heredoc);

HclExprs parser_keep_list(Parser *parser, const ExprVec *list);
HclExpr *parser_new_body(Parser *parser, HclExprKind kind, const char *start, const ItemVec *items);
HclExpr *parser_new_tuple(Parser *parser, const char *start, const ExprVec *items);

const HclExpr *parse_expression(Parser *parser);
/* After `for`: the names, `in` and the collection. */
bool parse_loop_head(Parser *parser, HclLoop *loop);
const HclExpr *parse_quoted_template(Parser *parser);
const HclExpr *parse_heredoc_template(Parser *parser);
/* The rest of the text as a template. */
const HclExpr *parse_bare_template(Parser *parser);
