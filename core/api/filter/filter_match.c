/* Matches a record against a filter. Only the fields that it selects are turned into JSON, so it sees just what the
 * API would show. What is absent is nil and empty, equals nothing and contains nothing. */
#include "api/filter/filter_tree.h"
#include "model/record/record_json.h"

enum {
    /* These bound what one row can cost the loop. */
    PATTERN_STEPS = 10000,
    ITEMS_VISITED = 10000,
};

typedef struct {
    const void *record;
    json_t *bound[2 * FILTER_MAX_DEPTH];
    size_t visited;
    bool gave_up;
} Match;

static json_t *field_value(const void *record, const Selector *selector)
{
    for (size_t at = 0; record && at + 1 < selector->fields.count; at++)
        record = *(void **)field_in(record, selector->fields.items[at]);
    if (!record)
        return NULL;
    AUTO_BUF Buf text = {0};
    field_write_json(&(JsonWriter){.out = &text}, record, vec_last(&selector->fields));
    return json_loadb(text.data, text.size, JSON_DECODE_ANY, NULL);
}

static json_t *select_value(const Match *match, const Selector *selector)
{
    AUTO_JSON json_t *root =
        selector->fields.count ? field_value(match->record, selector) : json_incref(match->bound[selector->binding]);
    json_t *value = root;
    VEC_EACH (step, &selector->steps) {
        bool is_position = json_is_array(value) && *step && !step[strspn(step, "0123456789")];
        value = is_position ? json_array_get(value, strtoul(step, NULL, 10)) : json_object_get(value, step);
    }
    return json_is_null(value) ? NULL : json_incref(value);
}

static bool equals(const json_t *value, const char *text)
{
    if (json_is_string(value))
        return text_equal(json_string_value(value), text);
    if (json_is_boolean(value))
        return !strcasecmp(text, json_is_true(value) ? "true" : "false");
    char *end;
    long long whole = strtoll(text, &end, 10);
    if (json_is_integer(value) && *text && !*end)
        return json_integer_value(value) == whole;
    double real = strtod(text, &end);
    return json_is_number(value) && *text && !*end && json_number_value(value) == real;
}

static bool contains(const json_t *value, const char *text)
{
    for (size_t at = 0; at < json_array_size(value); at++)
        if (equals(json_array_get(value, at), text))
            return true;
    return json_object_get(value, text) || (json_is_string(value) && strstr(json_string_value(value), text));
}

static bool matches_pattern(Match *match, const pcre2_code *pattern, const json_t *value)
{
    if (!json_is_string(value))
        return false;
    pcre2_match_data *data = pcre2_match_data_create(1, NULL);
    pcre2_match_context *limits = pcre2_match_context_create(NULL);
    if (!data || !limits)
        out_of_memory();
    pcre2_set_match_limit(limits, PATTERN_STEPS);
    int found =
        pcre2_match(pattern, (PCRE2_SPTR)json_string_value(value), json_string_length(value), 0, 0, data, limits);
    pcre2_match_context_free(limits);
    pcre2_match_data_free(data);
    match->gave_up |= found < PCRE2_ERROR_NOMATCH;
    return found >= 0;
}

static bool holds(Match *match, const Filter *filter);

/* Whether the body gives `wanted` for some item. */
static bool some_item_gives(Match *match, const Filter *filter, json_t *collection, bool wanted)
{
    void *member = json_object_iter(collection);
    for (size_t at = 0; member || at < json_array_size(collection); at++) {
        if ((match->gave_up |= ++match->visited > ITEMS_VISITED))
            return false;
        AUTO_JSON json_t *key = member ? json_string(json_object_iter_key(member)) : json_integer((json_int_t)at);
        json_t *item = member ? json_object_iter_value(member) : json_array_get(collection, at);
        match->bound[filter->binding] = filter->one_name && !member ? item : key;
        match->bound[filter->binding + 1] = item;
        if (holds(match, filter->parts.items[0]) == wanted)
            return true;
        member = json_object_iter_next(collection, member);
    }
    return false;
}

static bool holds_unnegated(Match *match, const Filter *filter)
{
    if (filter->kind == FILTER_AND || filter->kind == FILTER_OR) {
        bool decisive = filter->kind == FILTER_OR;
        VEC_EACH (part, &filter->parts)
            if (holds(match, part) == decisive)
                return decisive;
        return !decisive;
    }
    AUTO_JSON json_t *value = select_value(match, &filter->selector);
    switch (filter->kind) {
    case FILTER_EQUAL:
        return equals(value, filter->value);
    case FILTER_CONTAINS:
        return contains(value, filter->value);
    case FILTER_MATCHES:
        return matches_pattern(match, filter->pattern, value);
    case FILTER_EMPTY:
        return !json_is_number(value) && !json_is_boolean(value) &&
               !(json_array_size(value) + json_object_size(value) + json_string_length(value));
    case FILTER_ANY:
        return some_item_gives(match, filter, value, true);
    case FILTER_ALL:
        return !some_item_gives(match, filter, value, false);
    default:
        return !value;
    }
}

static bool holds(Match *match, const Filter *filter)
{
    return holds_unnegated(match, filter) != filter->negated;
}

Error *filter_matches(const Filter *filter, const void *record, bool *matches)
{
    Match match = {.record = record};
    *matches = !filter || holds(&match, filter);
    return match.gave_up ? error_new(ERROR_INVALID, "the filter takes too many steps for one row; make it simpler")
                         : NULL;
}
