/* Turns a file into UTF-8 with plain newlines. */
#include <iconv.h>
#include <unistr.h>

#include "base/data/text.h"
#include "base/data/units.h"
#include "base/os/file.h"
#include "lang/hcl/hcl.h"

/* A byte order mark names its file's encoding, and without one that is UTF-8. The longer marks come first. */
static const char *encoding_of(const char *bytes, size_t size)
{
    static const struct {
        const char *mark;
        size_t size;
        const char *encoding;
    } marks[] = {{"\xff\xfe\0\0", 4, "UTF-32"},
                 {"\0\0\xfe\xff", 4, "UTF-32"},
                 {"\xff\xfe", 2, "UTF-16"},
                 {"\xfe\xff", 2, "UTF-16"}};
    for (size_t at = 0; at < COUNT_OF(marks); at++)
        if (size >= marks[at].size && memcmp(bytes, marks[at].mark, marks[at].size) == 0)
            return marks[at].encoding;
    return "UTF-8";
}

/* Adds as much as can be read, and returns whether that is all. */
static bool add_decoded(Buf *out, const char *encoding, const char *bytes, size_t size)
{
    if (text_equal(encoding, "UTF-8")) {
        const char *fault = (const char *)u8_check((const uint8_t *)bytes, size);
        buf_add(out, bytes, fault ? (size_t)(fault - bytes) : size);
        return !fault;
    }
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return false;
    size_t room = size * 2;
    char *from = (char *)bytes, *to = buf_room(out, room);
    bool whole = iconv(converter, &from, &size, &to, &room) != (size_t)-1;
    buf_resize(out, (size_t)(to - out->data));
    iconv_close(converter);
    return whole;
}

/* In place. A carriage return alone ends a line only in a file with no other line ends. */
static void unify_line_ends(Buf *text)
{
    if (!memchr(buf_text(text), '\r', text->size))
        return;
    bool has_newlines = memchr(text->data, '\n', text->size);
    size_t kept = 0;
    for (size_t i = 0; i < text->size; i++) {
        if (text->data[i] == '\n')
            while (kept && text->data[kept - 1] == '\r')
                kept--;
        text->data[kept++] = (char)(text->data[i] == '\r' && !has_newlines ? '\n' : text->data[i]);
    }
    buf_resize(text, kept);
}

static HclSource *register_source(Hcl *hcl, const char *name, const Buf *text)
{
    const HclSource *last = hcl->sources.count ? vec_last(&hcl->sources) : NULL;
    HclSource *source = HCL_NEW(hcl, HclSource);
    source->name = hcl_copy(hcl, name, strlen(name));
    source->text = hcl_copy(hcl, text->data, text->size);
    source->size = (uint32_t)strlen(source->text);
    source->base = last ? last->base + last->size + 1 : 1;
    vec_push(&hcl->sources, source);
    return source;
}

const HclSource *hcl_add_source(Hcl *hcl, const char *name, const char *bytes, size_t size)
{
    if (size > HCL_MAX_FILE_BYTES)
        hcl_stop(hcl, (HclSpan){0}, "%s is larger than the limit of %d MiB", name, HCL_MAX_FILE_BYTES >> 20);
    if (hcl->stopped)
        return NULL;

    AUTO_BUF Buf text = {0};
    const char *encoding = encoding_of(bytes, size), *start;
    bool whole = add_decoded(&text, encoding, bytes, size);
    for (start = buf_text(&text); text_after(start, "\uFEFF");)
        start = text_after(start, "\uFEFF");
    buf_consume(&text, (size_t)(start - buf_text(&text)));
    unify_line_ends(&text);

    HclSource *source = register_source(hcl, name, &text);
    HclSpan end = {source->base + source->size, source->base + source->size};
    if (source->size < text.size)
        return hcl_error(
            hcl, end,
            "there is a NUL byte here: this is no text, or UTF-16 without a byte order mark; save the file as UTF-8");
    if (!whole)
        return hcl_error(hcl, end, "the bytes here are not valid %s; save the file as UTF-8", encoding);
    return source;
}

const HclSource *hcl_add_file(Hcl *hcl, const char *path)
{
    AUTO_BUF Buf bytes = {0};
    AUTO_ERROR Error *error = file_read(path, HCL_MAX_FILE_BYTES, &bytes);
    if (error)
        return hcl_error(hcl, (HclSpan){0}, "%s", error->message);
    return hcl_add_source(hcl, path, buf_text(&bytes), bytes.size);
}
