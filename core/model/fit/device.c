/* Picks units of countable resources. */
#include "model/fit/device.h"

#include <inttypes.h>

#include "base/data/hash.h"
#include "model/fit/device_rule.h"

enum {
    UNIT_BITS = 20,
    MOST_TRIALS = 256
};

static uint64_t hash_names(const char *vendor, const char *type, const char *last)
{
    const char *parts[] = {text_or_empty(vendor), text_or_empty(type), text_or_empty(last)};
    uint64_t code = 0;
    for (size_t at = 0; at < COUNT_OF(parts); at++)
        code = random_mix(code + hash_bytes(parts[at], strlen(parts[at])) + 1);
    return code;
}

/* The key of the unit 0 of a model, which the others follow. These are never negative. */
static int64_t first_number_key(const char *vendor, const char *type, const char *model)
{
    return (int64_t)(hash_names(vendor, type, model) >> (UNIT_BITS + 1) << UNIT_BITS);
}

/* Always negative. Without the model, which a plugin may fail to tell for a while. */
static int64_t id_key(const char *vendor, const char *type, const char *id)
{
    return -1 - (int64_t)(hash_names(vendor, type, id) >> 1);
}

int64_t assigned_unit_key(const AssignedDevice *assigned, size_t at)
{
    return at < assigned->unit_ids.count
               ? id_key(assigned->vendor, assigned->type, assigned->unit_ids.items[at])
               : first_number_key(assigned->vendor, assigned->type, assigned->name) + assigned->units.items[at];
}

/* An allocation from before cluster version 2 holds even a unit that has an id by its number. */
bool assigned_unit_is_free(const AssignedDevice *assigned, size_t at, const Ints *taken)
{
    int64_t by_number = first_number_key(assigned->vendor, assigned->type, assigned->name) + assigned->units.items[at];
    return !ints_contain(taken, by_number) && !ints_contain(taken, assigned_unit_key(assigned, at));
}

char *assigned_unit_id(const AssignedDevice *assigned, size_t at, const Node *node)
{
    int64_t unit = assigned->units.items[at];
    if (at < assigned->unit_ids.count)
        return xstrdup(assigned->unit_ids.items[at]);
    for (size_t kind = 0; node && kind < node->devices.count; kind++) {
        const NodeDevice *device = node->devices.items[kind];
        if (text_equal(device->vendor, assigned->vendor) && text_equal(device->type, assigned->type) &&
            text_equal(device->name, assigned->name) && (uint64_t)unit < device->unit_ids.count)
            return xstrdup(device->unit_ids.items[unit]);
    }
    return xasprintf("%" PRId64, unit);
}

static bool has_name(const NodeDevice *device, const char *name)
{
    if (!strchr(name, '/'))
        return text_equal(name, device->type);
    const char *rest = text_after(text_after(text_after(name, device->vendor), "/"), device->type);
    return rest && (!*rest || (*rest == '/' && text_equal(rest + 1, device->name)));
}

/* A request, tried on one kind of device. */
typedef struct {
    const DeviceRequest *request;
    const NodeDevice *device;
    int64_t first_key;
    VEC(DeviceRule) constraints, affinities; /* in the request's order */
} Match;

static Match match_new(const DeviceRequest *request, const NodeDevice *device)
{
    Match match = {request, device, .first_key = first_number_key(device->vendor, device->type, device->name)};
    VEC_EACH (each, &request->constraints)
        vec_push(&match.constraints, device_rule_new(each->left, each->operand, each->right, device));
    VEC_EACH (each, &request->affinities)
        vec_push(&match.affinities, device_rule_new(each->left, each->operand, each->right, device));
    return match;
}

static void match_free(Match *match)
{
    VEC_EACH (rule, &match->constraints)
        device_rule_free(&rule);
    VEC_EACH (rule, &match->affinities)
        device_rule_free(&rule);
    vec_free(&match->constraints);
    vec_free(&match->affinities);
}

static bool unit_suits(const Match *match, int64_t unit)
{
    VEC_EACH (rule, &match->constraints)
        if (!device_rule_holds(&rule, unit))
            return false;
    return true;
}

static bool unit_is_free(const Match *match, int64_t unit, const Ints *taken)
{
    const NodeDevice *device = match->device;
    return !ints_contain(taken, match->first_key + unit) &&
           ((uint64_t)unit >= device->unit_ids.count ||
            !ints_contain(taken, id_key(device->vendor, device->type, device->unit_ids.items[unit])));
}

static DeviceOffer offer_of(const Match *match, const Ints *taken)
{
    DeviceOffer offer = {.device = match->device, .unhealthy_unit = -1};
    for (int64_t unit = 0; unit < match->device->count; unit++) {
        if (!unit_suits(match, unit))
            continue;
        bool is_healthy = !device_unit_problem(match->device, unit);
        offer.suitable++;
        offer.healthy += is_healthy;
        offer.free += is_healthy && unit_is_free(match, unit, taken);
        offer.unhealthy_unit = is_healthy || offer.unhealthy_unit >= 0 ? offer.unhealthy_unit : unit;
    }
    VEC_EACH (rule, &match->constraints)
        for (int64_t unit = 0; unit < match->device->count && !offer.unmet && offer.suitable < match->request->count;
             unit++)
            offer.unmet = device_rule_holds(&rule, unit) ? NULL : match->request->constraints.items[rule_at];
    return offer;
}

/* Having enough units at all counts for more than having some that are free. */
static int compare_offers(const DeviceOffer *a, const DeviceOffer *b, int64_t wanted)
{
    return COMPARE(MIN(a->healthy, wanted), MIN(b->healthy, wanted))
               ?: COMPARE(MIN(a->suitable, wanted), MIN(b->suitable, wanted)) ?: COMPARE(a->free, b->free);
}

DeviceOffer device_best_offer(const DeviceRequest *request, const Node *node, const Ints *taken)
{
    DeviceOffer best = {0};
    VEC_EACH (device, &node->devices) {
        if (!has_name(device, request->name))
            continue;
        CLEANUP(match_free) Match match = match_new(request, device);
        DeviceOffer offer = offer_of(&match, taken);
        if (!best.device || compare_offers(&offer, &best, request->count) > 0)
            best = offer;
    }
    return best;
}

typedef struct {
    int64_t unit, liking;
} Candidate;

/* The units that one kind of device would give a request. */
typedef struct {
    const NodeDevice *device;
    VEC(Candidate) units;
    double liking; /* their mean */
} Choice;
typedef VEC(Choice) Choices;

static void choices_free(Choices *choices)
{
    VEC_EACH (choice, choices)
        vec_free(&choice.units);
    vec_free(choices);
}

typedef struct {
    const Task *task;
    const DeviceRequest *request;
    size_t position; /* in the group */
} Wish;

typedef struct {
    const Node *node;
    const Ints *taken;
    VEC(Wish) wishes;
    Ints picked; /* keys by number */
    int trials;
    double liking;
    AssignedDevice **out; /* by position, or NULL */
} Search;

static int compare_candidates(const void *one, const void *other)
{
    const Candidate *a = one, *b = other;
    return COMPARE(b->liking, a->liking) ?: COMPARE(a->unit, b->unit);
}

/* Returns false if there are too few. */
static bool choose_units(const Search *search, const Match *match, Choice *choice)
{
    size_t wanted = (size_t)match->request->count;
    bool are_alike = true;
    VEC_EACH (rule, &match->constraints)
        if (!rule.holds)
            return false;
    VEC_EACH (rule, &match->affinities)
        are_alike = are_alike && !rule.varies;
    for (int64_t unit = 0; unit < match->device->count && !(are_alike && choice->units.count == wanted); unit++) {
        if (device_unit_problem(match->device, unit) || ints_contain(&search->picked, match->first_key + unit) ||
            !unit_is_free(match, unit, search->taken) || !unit_suits(match, unit))
            continue;
        Candidate candidate = {unit, 0};
        VEC_EACH (rule, &match->affinities)
            candidate.liking += device_rule_holds(&rule, unit) ? match->request->affinities.items[rule_at]->weight : 0;
        vec_push(&choice->units, candidate);
    }
    if (choice->units.count < wanted)
        return false;
    if (!are_alike)
        vec_sort(&choice->units, compare_candidates);
    choice->units.count = wanted;
    VEC_EACH (candidate, &choice->units)
        choice->liking += (double)candidate.liking / (double)wanted;
    return true;
}

/* Those that the request's affinities like best come first. */
static Choices choices_for(const Search *search, const DeviceRequest *request)
{
    Choices choices = {0};
    VEC_EACH (device, &search->node->devices) {
        if (!has_name(device, request->name))
            continue;
        CLEANUP(match_free) Match match = match_new(request, device);
        Choice choice = {.device = device};
        if (!choose_units(search, &match, &choice)) {
            vec_free(&choice.units);
            continue;
        }
        size_t at = choices.count;
        while (at && choices.items[at - 1].liking < choice.liking)
            at--;
        vec_insert(&choices, at, choice);
    }
    return choices;
}

static AssignedDevice *assigned_new(const Task *task, const Choice *choice)
{
    const NodeDevice *device = choice->device;
    AssignedDevice *assigned = record_new(&assigned_device_type);
    assigned->task = xstrdup(task->name);
    assigned->vendor = xstrdup(device->vendor);
    assigned->type = xstrdup(device->type);
    assigned->name = xstrdup(device->name);
    VEC_EACH (candidate, &choice->units) {
        vec_push(&assigned->units, candidate.unit);
        if ((uint64_t)candidate.unit < device->unit_ids.count)
            strings_add(&assigned->unit_ids, device->unit_ids.items[candidate.unit]);
    }
    return assigned;
}

/* Backtracks, so that a request for any GPU does not take the only one that suits a later request. */
static bool serve_from(Search *search, size_t next)
{
    if (next == search->wishes.count)
        return true;
    Wish wish = search->wishes.items[next];
    CLEANUP(choices_free) Choices choices = choices_for(search, wish.request);
    VEC_EACH (choice, &choices) {
        if (++search->trials > MOST_TRIALS + (int)search->wishes.count)
            break;
        int64_t first_key = first_number_key(choice.device->vendor, choice.device->type, choice.device->name);
        VEC_EACH (candidate, &choice.units)
            ints_insert(&search->picked, first_key + candidate.unit);
        if (serve_from(search, next + 1)) {
            search->liking += choice.liking;
            if (search->out)
                search->out[wish.position] = assigned_new(wish.task, &choice);
            return true;
        }
        VEC_EACH (candidate, &choice.units)
            ints_remove(&search->picked, first_key + candidate.unit);
    }
    return false;
}

/* The backtracking is only among kinds of device. So within one, the requests that may need particular units go first.
 */
static int compare_wishes(const void *one, const void *other)
{
    const Wish *a = one, *b = other;
    return COMPARE(b->request->constraints.count, a->request->constraints.count) ?: COMPARE(a->position, b->position);
}

static bool search_devices(const Group *group, Search *search, Assignment *out)
{
    VEC_EACH (task, &group->tasks)
        VEC_EACH (request, &task->resources->devices) {
            Wish wish = {task, request, search->wishes.count};
            vec_push(&search->wishes, wish);
        }
    if (search->wishes.count == 0)
        return true;
    vec_sort(&search->wishes, compare_wishes);
    search->out = out ? xcalloc(search->wishes.count, sizeof(AssignedDevice *)) : NULL;
    bool served = serve_from(search, 0);
    for (size_t at = 0; served && out && at < search->wishes.count; at++)
        vec_push(&out->devices, search->out[at]);
    free(search->out);
    vec_free(&search->wishes);
    vec_free(&search->picked);
    return served;
}

bool devices_pick(const Group *group, const Node *node, const Ints *taken, Assignment *out)
{
    return search_devices(group, &(Search){.node = node, .taken = taken}, out);
}

double devices_liking(const Group *group, const Node *node, const Ints *taken)
{
    Search search = {.node = node, .taken = taken};
    return search_devices(group, &search, NULL) ? search.liking : 0;
}
