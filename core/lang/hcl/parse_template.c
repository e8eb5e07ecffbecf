/* Parses quoted strings and heredocs: first into a flat run of pieces, then into a tree. */
#include <ctype.h>

#include "base/data/text.h"
#include "lang/hcl/parser.h"

typedef enum {
    PIECE_TEXT, /* in a heredoc, at most one line */
    PIECE_VALUE,
    PIECE_IF,
    PIECE_FOR,
    PIECE_ELSE,
    PIECE_ENDIF,
    PIECE_ENDFOR
} PieceKind;

static const char *const directives[] = {
    [PIECE_IF] = "if", [PIECE_FOR] = "for", [PIECE_ELSE] = "else", [PIECE_ENDIF] = "endif", [PIECE_ENDFOR] = "endfor"};

typedef struct {
    PieceKind kind;
    HclSpan span;
    size_t from, to; /* of text: where it is in the template's buffer */
    bool starts_line;
    const HclExpr *expression;
    HclLoop *loop;
} Piece;

typedef struct {
    Parser *parser;
    const char *start;
    Buf text;
    VEC(Piece) pieces;
    size_t text_taken; /* the part of `text` that is in pieces */
    bool strip_next;
    size_t next_piece;
} Template;

static void template_free(Template *template)
{
    buf_free(&template->text);
    vec_free(&template->pieces);
}

static void end_text(Template *template)
{
    Piece piece = {.from = template->text_taken, .to = template->text.size};
    if (piece.from == piece.to)
        return;
    while (template->strip_next && piece.from < piece.to && isspace((uint8_t) template->text.data[piece.from]))
        piece.from++;
    template->strip_next = false;
    template->text_taken = piece.to;
    vec_push(&template->pieces, piece);
}

static void strip_previous(Template *template)
{
    Piece *last = template->pieces.count ? &vec_last(&template->pieces) : NULL;
    while (last && last->from < last->to && isspace((uint8_t) template->text.data[last->to - 1]))
        last->to--;
}

static bool parse_directive(Parser *parser, Piece *piece)
{
    for (piece->kind = PIECE_IF; !parser_accept_word(parser, directives[piece->kind]); piece->kind++)
        if (piece->kind == PIECE_ENDFOR)
            return parser_expected(parser, "if, else, endif, for or endfor (write %%{ for a plain %{)");
    if (piece->kind == PIECE_IF)
        return (piece->expression = parse_expression(parser));
    return piece->kind != PIECE_FOR || parse_loop_head(parser, piece->loop = HCL_NEW(parser->hcl, HclLoop));
}

/* A reference that is alone between the braces keeps their spaces, for the node to see. */
static void keep_braces(Parser *parser, const char *start, const HclExpr *expression)
{
    if (expression->kind != EXPR_REFERENCE)
        return;
    int before = (int)strspn(start + 2, " "), after = 0;
    while (parser->at[-2 - after] == ' ')
        after++;
    if (before + after && expression->span.start == parser_span(parser, start + 2 + before).start) {
        int size = (int)(expression->span.end - expression->span.start);
        const char *name = start + 2 + before;
        ((HclExpr *)expression)->reference.text =
            hcl_printf(parser->hcl, "${%*s%.*s%*s}", before, "", size, name, after, "");
    }
}

/* At ${ or %{. */
static bool parse_sequence(Template *template)
{
    Parser *parser = template->parser;
    const char *start = parser->at;
    end_text(template);
    parser->at += 2;
    if (*parser->at == '~') {
        parser->at++;
        strip_previous(template);
    }
    Piece piece = {.kind = PIECE_VALUE};
    bool outer = parser->in_brackets;
    parser->in_brackets = true;
    bool parsed =
        *start == '%' ? parse_directive(parser, &piece) : (piece.expression = parse_expression(parser)) != NULL;
    template->strip_next = parsed &&parser_peek(parser) == '~' && parser->at[1] == '}' && parser_accept(parser, "~");
    parser->in_brackets = outer;
    if (!parsed || !parser_close(parser, start + 1, *start == '$' ? "} (write $${ to pass a ${ on to a shell)" : "}"))
        return false;
    if (piece.kind == PIECE_VALUE)
        keep_braces(parser, start, piece.expression);
    piece.span = parser_span(parser, start);
    vec_push(&template->pieces, piece);
    return true;
}

/* Reads text and sequences up to the end of the text or another of `stops`, which also holds $ and %. */
static bool read_until(Template *template, const char *stops)
{
    Parser *parser = template->parser;
    for (;;) {
        size_t size = strcspn(parser->at, stops);
        buf_add(&template->text, parser->at, size);
        const char *at = parser->at += size;
        if (*at != '$' && *at != '%')
            return true;
        if (at[1] == '{') {
            if (!parse_sequence(template))
                return false;
        } else {
            bool escaped = at[1] == at[0] && at[2] == '{';
            buf_add(&template->text, at + escaped, 1 + (size_t)escaped);
            parser->at += escaped ? 3 : 1;
        }
    }
}

/* Removes the indentation that all lines share. Blank lines neither count nor change. */
static void remove_indentation(Template *template)
{
    size_t shared = SIZE_MAX;
    bool at_line_start = true;
    VEC_EACH_POINTER (piece, &template->pieces) {
        const char *text = buf_text(&template->text) + piece->from;
        size_t size = piece->to - piece->from, indent = 0;
        while (indent < size && isspace((uint8_t)text[indent]))
            indent++;
        bool ends_line = size && text[size - 1] == '\n';
        piece->starts_line = at_line_start && !(ends_line && indent == size);
        if (piece->starts_line)
            shared = MIN(shared, indent);
        at_line_start = ends_line;
    }
    for (size_t i = 0; i < template->pieces.count; i++)
        if (template->pieces.items[i].starts_line)
            template->pieces.items[i].from += shared;
}

static const HclExpr *build_run(Template *template, HclSpan span);

static bool accept_piece(Template *template, PieceKind kind)
{
    bool next =
        template->next_piece < template->pieces.count && template->pieces.items[template->next_piece].kind == kind;
    template->next_piece += next;
    return next;
}

static const HclExpr *build_directive(Template *template, const Piece *piece)
{
    Hcl *hcl = template->parser->hcl;
    HclExpr *result = hcl_expr_new(hcl, piece->loop ? EXPR_FOR : EXPR_CONDITIONAL, piece->span);
    const HclExpr *body = build_run(template, piece->span);
    if (!body)
        return NULL;
    if (piece->loop) {
        piece->loop->value = body;
        piece->loop->joined = true;
        result->loop = piece->loop;
    } else {
        result->operands[0] = piece->expression;
        result->operands[1] = body;
        result->operands[2] = accept_piece(template, PIECE_ELSE) ? build_run(template, piece->span)
                                                                 : hcl_literal_new(hcl, hcl_text(hcl, ""), piece->span);
        if (!result->operands[2])
            return NULL;
    }
    PieceKind end = piece->loop ? PIECE_ENDFOR : PIECE_ENDIF;
    return accept_piece(template, end)
               ? result
               : hcl_error(hcl, piece->span, "this is never closed with %%{ %s }", directives[end]);
}

static const HclExpr *build_text(Template *template, HclSpan span)
{
    AUTO_BUF Buf text = {0};
    while (accept_piece(template, PIECE_TEXT)) {
        const Piece *piece = &template->pieces.items[template->next_piece - 1];
        buf_add(&text, template->text.data + piece->from, piece->to - piece->from);
    }
    return hcl_literal_new(template->parser->hcl, hcl_buf_string(template->parser->hcl, &text), span);
}

/* The pieces up to the next one that closes a directive. */
static const HclExpr *build_run(Template *template, HclSpan span)
{
    Parser *parser = template->parser;
    AUTO_VEC ExprVec parts = {0};
    bool constant = true;
    while (template->next_piece < template->pieces.count) {
        const Piece *piece = &template->pieces.items[template->next_piece];
        if (piece->kind >= PIECE_ELSE)
            break;
        const HclExpr *part = piece->expression;
        template->next_piece += piece->kind != PIECE_TEXT;
        constant = constant && piece->kind == PIECE_TEXT;
        if (piece->kind == PIECE_TEXT) {
            part = build_text(template, span);
        } else if (piece->kind != PIECE_VALUE) {
            part = parser_descend(parser) ? build_directive(template, piece) : NULL;
            parser->depth--;
        }
        if (!part)
            return NULL;
        vec_push(&parts, part);
    }
    if (constant)
        return parts.count ? parts.items[0] : build_text(template, span);
    HclExpr *run = hcl_expr_new(parser->hcl, EXPR_TEMPLATE, span);
    run->list = parser_keep_list(parser, &parts);
    return run;
}

static const HclExpr *build(Template *template)
{
    end_text(template);
    /* "${value}" is the value itself, of whatever type. */
    if (template->pieces.count == 1 && template->pieces.items[0].kind == PIECE_VALUE) {
        HclExpr *wrapper =
            hcl_expr_new(template->parser->hcl, EXPR_WRAPPED, parser_span(template->parser, template->start));
        wrapper->operands[0] = template->pieces.items[0].expression;
        return wrapper;
    }
    const HclExpr *result = build_run(template, parser_span(template->parser, template->start));
    if (!result || template->next_piece == template->pieces.count)
        return result;
    const Piece *stray = &template->pieces.items[template->next_piece];
    return hcl_error(template->parser->hcl, stray->span, "this %s belongs to no open directive",
                     directives[stray->kind]);
}

const HclExpr *parse_quoted_template(Parser *parser)
{
    const char *start = parser->at++;
    size_t plain = strcspn(parser->at, "\"\\\n$%");
    if (parser->at[plain] == '"') {
        parser->at += plain + 1;
        return hcl_literal_new(parser->hcl, hcl_string(parser->hcl, start + 1, plain), parser_span(parser, start));
    }
    CLEANUP(template_free) Template template = {.parser = parser, .start = start};
    for (;;) {
        if (!read_until(&template, "\"\\\n$%"))
            return NULL;
        if (*parser->at == '"')
            break;
        if (*parser->at != '\\')
            return parser_unclosed_string(parser, start);
        if (!parser_escape(parser, &template.text, "nrt\"\\uU"))
            return NULL;
    }
    parser->at++;
    return build(&template);
}

static bool read_line(Template *template)
{
    if (!read_until(template, "\n$%"))
        return false;
    if (*template->parser->at)
        buf_add_char(&template->text, *template->parser->at++);
    end_text(template);
    return true;
}

const HclExpr *parse_heredoc_template(Parser *parser)
{
    CLEANUP(template_free) Template template = {.parser = parser, .start = parser->at};
    Heredoc heredoc;
    if (!parser_heredoc_start(parser, &heredoc))
        return NULL;
    while (!parser_heredoc_end(parser, &heredoc)) {
        if (!*parser->at)
            return parser_unclosed_heredoc(parser, &heredoc);
        if (!read_line(&template))
            return NULL;
    }
    if (heredoc.indented && template.pieces.count)
        remove_indentation(&template);
    return build(&template);
}

const HclExpr *parse_bare_template(Parser *parser)
{
    CLEANUP(template_free) Template template = {.parser = parser, .start = parser->at};
    while (*parser->at)
        if (!read_line(&template))
            return NULL;
    return build(&template);
}
