/* Follows a deployment to its end: on a terminal with bars that are redrawn, and elsewhere with a line for each change.
 */
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/os/clock.h"
#include "cmd/orch/job_commands/follow.h"

/* For a group whose progress deadline is 0. */
#define UNPLACED_TIMEOUT (10 * MINUTE)

enum {
    BAR_WIDTH = 24
};

typedef struct {
    Cli *cli;
    bool live;
    size_t drawn_lines;
    StringMap told_groups;
    char *told_description;
    Teller teller;
} Watch;

static void watch_free(Watch *watch)
{
    string_map_free(&watch->told_groups);
    free(watch->told_description);
    hash_free(&watch->teller.told);
}

static bool is_active(const json_t *deployment)
{
    return get_is(deployment, "Status", "running") || get_is(deployment, "Status", "paused");
}

static bool awaits_promotion(const json_t *group)
{
    return get_int(group, "DesiredCanaries") && !get_bool(group, "Promoted");
}

static int64_t wanted_of(const json_t *group)
{
    return get_int(group, awaits_promotion(group) ? "DesiredCanaries" : "DesiredTotal");
}

static char *describe(const json_t *group)
{
    Buf text = {0};
    buf_printf(&text, "%s of %s%s healthy, %s placed", NUM(get_int(group, "HealthyAllocs")), NUM(wanted_of(group)),
               awaits_promotion(group) ? " canaries" : "", NUM(get_int(group, "PlacedAllocs")));
    if (get_int(group, "UnhealthyAllocs"))
        buf_printf(&text, ", %s unhealthy", NUM(get_int(group, "UnhealthyAllocs")));
    return buf_take(&text);
}

static void erase(Watch *watch)
{
    if (watch->drawn_lines)
        printf("\033[%zuA\033[J", watch->drawn_lines);
    watch->drawn_lines = 0;
}

/* A line that wrapped could not be erased, so wrapping is off while these are written. */
static void draw(Watch *watch, const char *name, const json_t *group, const char *text)
{
    int64_t wanted = MAX(wanted_of(group), 1), healthy = get_int(group, "HealthyAllocs");
    int64_t begun = get_int(group, "PlacedAllocs") - get_int(group, "UnhealthyAllocs");
    char bar[BAR_WIDTH + 1] = {0};
    for (int64_t at = 0; at < BAR_WIDTH; at++)
        bar[at] = (char)(at * wanted < healthy * BAR_WIDTH ? '#' : at * wanted < begun * BAR_WIDTH ? '+' : '.');
    fputs("\033[?7l", stdout);
    say("    [%s] %s: %s", bar, name, text);
    fputs("\033[?7h", stdout);
    watch->drawn_lines++;
}

static void tell_groups(Watch *watch, const json_t *deployment)
{
    AUTO_STRINGS Strings names = get_keys(get(deployment, "TaskGroups"));
    struct winsize size = {0};
    bool fits =
        watch->live && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && (!size.ws_row || names.count < size.ws_row);
    VEC_EACH (name, &names) {
        const json_t *group = json_object_get(get(deployment, "TaskGroups"), name);
        AUTO_FREE char *text = describe(group);
        if (fits)
            draw(watch, name, group, text);
        else if (!text_equal(string_map_get(&watch->told_groups, name), text))
            say("    Group \"%s\": %s", name, text);
        string_map_set(&watch->told_groups, name, text);
    }
    fflush(stdout);
}

static void tell_description(Watch *watch, const json_t *deployment)
{
    const char *description = get_text(deployment, "StatusDescription");
    if (!is_active(deployment) || text_equal(description, watch->told_description))
        return;
    text_set(&watch->told_description, description);
    say("    %s", description);
    if (strstr(description, "manual promotion"))
        say("    Once they are healthy: orch deployment promote %s", SHORT(watch->cli, get_text(deployment, "ID")));
}

static int64_t total_wanted(const json_t *deployment)
{
    int64_t total = 0;
    json_t *groups = get(deployment, "TaskGroups");
    for (void *at = json_object_iter(groups); at; at = json_object_iter_next(groups, at))
        total = saturating_add(total, get_int(json_object_iter_value(at), "DesiredTotal"));
    return total;
}

/* How much longer to wait for the groups of which nothing is placed; INT64_MAX if there are none. */
static int64_t time_left(const json_t *deployment, int64_t began_ns)
{
    int64_t left_ns = INT64_MAX, elapsed_ns = clock_monotonic_ns() - began_ns;
    json_t *groups = get(deployment, "TaskGroups");
    for (void *at = json_object_iter(groups); at; at = json_object_iter_next(groups, at)) {
        const json_t *group = json_object_iter_value(at);
        if (get_int(group, "DesiredTotal") && !get_int(group, "PlacedAllocs"))
            left_ns = MIN(left_ns, (get_int(group, "ProgressDeadline") ?: UNPLACED_TIMEOUT) - elapsed_ns);
    }
    return left_ns;
}

static Error *watch_to_end(Cli *cli, const char *id, bool may_give_up, json_t **deployment)
{
    CLEANUP(watch_free) Watch watch = {cli, .live = isatty(STDOUT_FILENO) && !text_equal(getenv("TERM"), "dumb")};
    AUTO_JSON json_t *allocs = NULL;
    int64_t index = 0, began_ns = clock_monotonic_ns();
    say("==> Following deployment %s", SHORT(cli, id));
    TRY(remote_get(cli, deployment, "/v1/deployment/%s", id));
    /* The list of a large one's allocations is read only at the end, for what went wrong. */
    bool small = total_wanted(*deployment) <= NAMED_ALLOCS || cli_switch(cli, "verbose");
    do {
        int64_t left_ns = may_give_up ? time_left(*deployment, began_ns) : INT64_MAX;
        if (index && left_ns <= 0) {
            say("==> Deployment %s still waits for a node, and goes on when there is one.", SHORT(cli, id));
            cli->status = STATUS_WORK_WAITS;
            return NULL;
        }
        ShortText wait = left_ns == INT64_MAX ? (ShortText){""} : format_number(MAX(left_ns, 1), "ns");
        if (small) {
            TRY(remote_await(cli, &index, &allocs, "/v1/deployment/allocations/%s?wait=%s", id, wait.text));
            TRY(remote_get(cli, deployment, "/v1/deployment/%s", id));
        } else {
            TRY(remote_await(cli, &index, deployment, "/v1/deployment/%s?wait=%s", id, wait.text));
        }
        if (small ? !is_active(*deployment) : get_is(*deployment, "Status", "failed"))
            TRY(remote_get(cli, &allocs, "/v1/deployment/allocations/%s", id));
        erase(&watch);
        tell_description(&watch, *deployment);
        tell_allocs(cli, &watch.teller, allocs, small);
        tell_groups(&watch, *deployment);
    } while (is_active(*deployment));
    say("==> Deployment %s is %s. %s", SHORT(cli, id), get_text(*deployment, "Status"),
        get_text(*deployment, "StatusDescription"));
    return NULL;
}

static bool gets_deployment(const json_t *job)
{
    JSON_EACH (group, get(job, "TaskGroups"))
        if (get_int(group, "Count") && get_int(group, "Update.MaxParallel"))
            return !get_bool(job, "Stop");
    return false;
}

static Error *follow(Cli *cli, const char *id, bool may_give_up)
{
    AUTO_JSON json_t *deployment = NULL;
    TRY(watch_to_end(cli, id, may_give_up, &deployment));
    if (get_is(deployment, "Status", "successful") || is_active(deployment))
        return NULL;
    cli->status = 1;
    if (!get_is(deployment, "Status", "failed") || !strstr(get_text(deployment, "StatusDescription"), "rolling back"))
        return NULL;

    AUTO_JSON json_t *latest = NULL;
    AUTO_JSON json_t *job = NULL;
    int64_t index = 0;
    do {
        TRY(remote_await(cli, &index, &latest, "/v1/job/%s/deployment", get_text(deployment, "JobID")));
        TRY(remote_get(cli, &job, "/v1/job/%s", get_text(deployment, "JobID")));
    } while (get_is(latest, "ID", id) && gets_deployment(job));
    AUTO_FREE char *next_id = xstrdup(get_text(latest, "ID"));
    return *next_id && !text_equal(next_id, id) ? watch_to_end(cli, next_id, may_give_up, &latest) : NULL;
}

Error *follow_deployment(Cli *cli, const char *id)
{
    return follow(cli, id, false);
}

Error *follow_waiting_deployment(Cli *cli, const char *id)
{
    return follow(cli, id, true);
}
