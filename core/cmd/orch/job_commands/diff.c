/* Prints the difference between two versions of a job, as a tree. */
#include "cmd/orch/job_commands/show.h"

static const char *marker(const json_t *change)
{
    return get_is(change, "Type", "Added")     ? "+  "
           : get_is(change, "Type", "Deleted") ? "-  "
           : get_is(change, "Type", "Edited")  ? "+/-"
                                               : "   ";
}

static Tone tone_of(const json_t *change)
{
    return get_is(change, "Type", "Added")     ? TONE_GOOD
           : get_is(change, "Type", "Deleted") ? TONE_BAD
           : get_is(change, "Type", "Edited")  ? TONE_DOUBTFUL
                                               : TONE_PLAIN;
}

static bool is_unchanged(const json_t *change)
{
    return get_is(change, "Type", "None");
}

/* " (2 create, 1 ignore)" or " (forces create)", or "". */
static char *notes_on(const json_t *change)
{
    AUTO_STRINGS Strings notes = {0};
    AUTO_STRINGS Strings kinds = get_keys(get(change, "Updates"));
    VEC_EACH (kind, &kinds) {
        int64_t count = json_integer_value(json_object_get(get(change, "Updates"), kind));
        if (count)
            vec_push(&notes, xasprintf("%s %s", NUM(count), kind));
    }
    JSON_EACH (note, get(change, "Annotations"))
        strings_add(&notes, get_text(note, ""));
    AUTO_FREE char *joined = strings_join(&notes, ", ");
    return notes.count ? xasprintf(" (%s)", joined) : TAKE(joined);
}

static void show_members(const json_t *parent, int indent, bool all)
{
    JSON_EACH (field, get(parent, "Fields")) {
        AUTO_FREE char *notes = notes_on(field);
        const char *name = get_text(field, "Name"), *before = get_text(field, "Old"), *after = get_text(field, "New");
        if (get_is(field, "Type", "Edited"))
            say_in(tone_of(field), "%*s%s %s: \"%s\" => \"%s\"%s", indent, "", marker(field), name, before, after,
                   notes);
        else if (all || !is_unchanged(field))
            say_in(tone_of(field), "%*s%s %s: \"%s\"%s", indent, "", marker(field), name, text_or(after, before),
                   notes);
    }
    JSON_EACH (object, get(parent, "Objects")) {
        if (!all && is_unchanged(object))
            continue;
        say_in(tone_of(object), "%*s%s %s {", indent, "", marker(object), get_text(object, "Name"));
        show_members(object, indent + 2, all);
        say("%*s    }", indent, "");
    }
}

/* All of a part that is new or gone would bury the rest, so only an edited one is opened. */
static void show_part(const json_t *part, const char *kind, const char *name, int indent, bool all)
{
    AUTO_FREE char *notes = notes_on(part);
    say_in(tone_of(part), "%*s%s %s: \"%s\"%s", indent, "", marker(part), kind, name, notes);
    if (all || get_is(part, "Type", "Edited"))
        show_members(part, indent + 2, all);
}

void show_diff(const json_t *diff, bool all)
{
    show_part(diff, "Job", get_text(diff, "ID"), 0, all);
    JSON_EACH (group, get(diff, "TaskGroups")) {
        show_part(group, "Task Group", get_text(group, "Name"), 2, all);
        JSON_EACH (task, get(group, "Tasks"))
            show_part(task, "Task", get_text(task, "Name"), 4, all);
    }
}
