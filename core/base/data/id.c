/* Making, printing and reading UUIDs. */
#include "base/data/id.h"

#include <endian.h>

#include "base/data/text.h"

enum {
    ID_LENGTH = 36
};

Id id_new(void)
{
    Id id;
    random_bytes(&id, sizeof id);
    return id;
}

Id id_from(Random *random)
{
    uint64_t words[] = {random_next(random), random_next(random)};
    Id id;
    memcpy(&id, words, sizeof id);
    return id;
}

static bool has_dash_at(size_t at)
{
    return at == 8 || at == 13 || at == 18 || at == 23;
}

IdText id_format(Id id)
{
    IdText out = {""};
    if (!id_is_set(id))
        return out;
    for (size_t at = 0, digit = 0; at < ID_LENGTH; at++) {
        if (has_dash_at(at)) {
            out.text[at] = '-';
            continue;
        }
        out.text[at] = "0123456789abcdef"[id.bytes[digit / 2] >> (digit % 2 ? 0 : 4) & 15];
        digit++;
    }
    return out;
}

bool id_parse_prefix(const char *prefix, Id *first)
{
    *first = (Id){{0}};
    for (size_t at = 0, digit = 0; prefix[at]; at++) {
        int value = hex_digit(prefix[at]);
        if (at >= ID_LENGTH || (has_dash_at(at) ? prefix[at] != '-' : value < 0))
            return false;
        if (!has_dash_at(at)) {
            first->bytes[digit / 2] |= (uint8_t)(value << (digit % 2 ? 0 : 4));
            digit++;
        }
    }
    return true;
}

bool id_parse(const char *text, Id *id)
{
    return text && strlen(text) == ID_LENGTH && id_parse_prefix(text, id);
}

uint64_t id_sort_key(Id id)
{
    uint64_t key;
    memcpy(&key, id.bytes, sizeof key);
    return be64toh(key);
}
