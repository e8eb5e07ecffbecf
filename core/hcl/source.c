/* Turns a file, however it was saved, into UTF-8 with plain newlines. */
#include <iconv.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "hcl/hcl.h"

static bool starts_with(const char *bytes, size_t size, const char *mark, size_t mark_size)
{
    return size >= mark_size && memcmp(bytes, mark, mark_size) == 0;
}

/* NULL for an encoding in which ASCII takes one byte. */
static const char *wide_encoding(const char *bytes, size_t size)
{
    if (starts_with(bytes, size, "\xff\xfe\0\0", 4) || starts_with(bytes, size, "\0\0\xfe\xff", 4))
        return "UTF-32";
    if (starts_with(bytes, size, "\xff\xfe", 2) || starts_with(bytes, size, "\xfe\xff", 2))
        return "UTF-16";
    if (size >= 4 && bytes[0] && !bytes[1] && bytes[2] && !bytes[3])
        return "UTF-16LE";
    if (size >= 4 && !bytes[0] && bytes[1] && !bytes[2] && bytes[3])
        return "UTF-16BE";
    return NULL;
}

static bool add_recoded(Buf *out, const char *encoding, const char *bytes, size_t size)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return false;
    char *from = (char *)bytes;
    size_t room = size * 3;
    char *to = buf_room(out, room);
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

static size_t valid_prefix_size(const char *text, size_t size)
{
    size_t at = 0;
    for (size_t length; at < size && (length = text[at] & 0x80 ? utf8_length(text + at, size - at) : 1);)
        at += length;
    return at;
}

/* Reads each byte that is not UTF-8 as the Western Windows code page has it. */
static void repair_bytes(Buf *text)
{
    ShortText known[128] = {0};
    Buf repaired = {0};
    for (size_t at = 0; at < text->size; at++) {
        size_t valid = valid_prefix_size(text->data + at, text->size - at);
        buf_add(&repaired, text->data + at, valid);
        if ((at += valid) == text->size)
            break;
        char *character = known[text->data[at] & 0x7f].text;
        if (!*character) {
            AUTO_BUF Buf recoded = {0};
            bool exists = add_recoded(&recoded, "WINDOWS-1252", text->data + at, 1);
            memcpy(character, exists ? recoded.data : "\uFFFD", exists ? recoded.size : 3);
        }
        buf_add_text(&repaired, character);
    }
    buf_free(text);
    *text = repaired;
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
    const char *encoding = wide_encoding(bytes, size);
    if (!encoding)
        buf_add(&text, bytes, size);
    else if (!add_recoded(&text, encoding, bytes, size))
        return hcl_error(hcl, (HclSpan){0}, "%s starts as %s but is not valid as that; save it as UTF-8", name,
                         encoding);
    size_t marks_size = 0;
    while (starts_with(buf_text(&text) + marks_size, text.size - marks_size, "\uFEFF", 3))
        marks_size += 3;
    buf_consume(&text, marks_size);
    unify_line_ends(&text);
    size_t valid = valid_prefix_size(text.data, text.size);
    bool repaired = valid < text.size;
    if (repaired)
        repair_bytes(&text);

    HclSource *source = register_source(hcl, name, &text);
    uint32_t end = source->base + source->size, guessed = source->base + (uint32_t)valid;
    if (source->size < text.size)
        return hcl_error(hcl, (HclSpan){end, end}, "there is a NUL byte here: this is not a text file");
    if (repaired)
        hcl_warning(hcl, (HclSpan){guessed, guessed},
                    "this is not UTF-8, so it was read as Windows-1252; save the file as UTF-8 to be sure");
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
