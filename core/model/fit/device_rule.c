/* Reads ${device.*}, and compares quantities in any units. */
#include "model/fit/device_rule.h"

#include <ctype.h>
#include <math.h>

#define IDS_TARGET "${device.ids}"
#define ATTRIBUTE_PREFIX "${device.attr."

const char *device_quantity_parse(const char *text, double *amount)
{
    static const char *const bases[] = {"B", "B/s", "Hz", "W"};
    static const char multiples[] = "kMGTPE";
    if (!text || !isdigit((unsigned char)text[*text == '-']))
        return NULL;
    /* strtod alone would read the start of "1EB" as an exponent, and "0xB" as a number. */
    size_t digits = strspn(text, "-0123456789.");
    AUTO_FREE char *number = xmemdup(text, digits);
    char *end;
    *amount = strtod(number, &end);
    const char *unit = text + digits + strspn(text + digits, " ");
    const char *multiple = *unit ? strchr(multiples, *unit == 'K' ? 'k' : *unit) : NULL;
    if (multiple) {
        bool binary = unit[1] == 'i';
        *amount *= pow(binary ? 1024 : 1000, (double)(multiple - multiples + 1));
        unit += 1 + binary;
    } else if (*unit == 'm') {
        *amount /= 1000;
        unit++;
    }
    for (size_t at = 0; at < COUNT_OF(bases) && !*end; at++)
        if (text_equal(unit, bases[at]))
            return bases[at];
    return NULL;
}

/* NULL for any other target. */
static char *attribute_name(const char *target)
{
    const char *rest = text_after(target, ATTRIBUTE_PREFIX);
    return rest ? xmemdup(rest, strcspn(rest, "}")) : NULL;
}

const char *device_target_value(const char *target, const NodeDevice *device, int64_t unit)
{
    AUTO_FREE char *name = attribute_name(target);
    if (name) {
        const StringMap *own = (uint64_t)unit < device->details.count ? &device->details.items[unit]->attributes : NULL;
        return string_map_get(&device->attributes, name) ?: own ? string_map_get(own, name) : NULL;
    }
    if (text_equal(target, IDS_TARGET))
        return (uint64_t)unit < device->unit_ids.count ? device->unit_ids.items[unit] : NULL;
    const char *const names[][2] = {
        {"${device.vendor}", device->vendor}, {"${device.type}", device->type}, {"${device.model}", device->name}};
    for (size_t at = 0; at < COUNT_OF(names); at++)
        if (text_equal(target, names[at][0]))
            return names[at][1];
    return text_after(target, "${") ? NULL : text_or_empty(target);
}

static bool compares_amounts(const char *operand)
{
    static const char *const operands[] = {"=", "==", "is", "!=", "not", "<", "<=", ">", ">="};
    for (size_t at = 0; at < COUNT_OF(operands); at++)
        if (text_equal(operand, operands[at]))
            return true;
    return false;
}

/* As in Nomad, a quantity can be compared only with one of its kind. */
static bool compare(const DeviceRule *rule, const char *left, const char *right)
{
    double amounts[2];
    const char *bases[] = {device_quantity_parse(left, &amounts[0]), device_quantity_parse(right, &amounts[1])};
    if (!left || !right || (!bases[0] && !bases[1]) || !compares_amounts(rule->operand))
        return matcher_test(rule->matcher, left, right);
    if (bases[0] != bases[1])
        return false;
    AUTO_FREE char *first = xasprintf("%.15g", amounts[0]), *second = xasprintf("%.15g", amounts[1]);
    return matcher_test(rule->matcher, first, second);
}

static bool lists_ids(const DeviceRule *rule)
{
    return text_equal(rule->left, IDS_TARGET) && text_after(rule->operand, "set_contains");
}

static bool holds_for(const DeviceRule *rule, int64_t unit)
{
    const char *left = device_target_value(rule->left, rule->device, unit);
    const char *right = device_target_value(rule->right, rule->device, unit);
    /* A list of ids says which units to take. */
    return lists_ids(rule) ? matcher_test(rule->matcher, right, left) : compare(rule, left, right);
}

static bool target_varies(const char *target, const NodeDevice *device)
{
    AUTO_FREE char *name = attribute_name(target);
    return name ? device->details.count > 0 && !string_map_get(&device->attributes, name)
                : device->unit_ids.count > 0 && text_equal(target, IDS_TARGET);
}

DeviceRule device_rule_new(const char *left, const char *operand, const char *right, const NodeDevice *device)
{
    DeviceRule rule = {left, operand, right, device, matcher_new(operand), .holds = true};
    rule.varies = target_varies(left, device) || target_varies(right, device);
    if (!rule.varies) {
        rule.holds = holds_for(&rule, 0);
    } else if (lists_ids(&rule)) {
        AUTO_FREE char *all = strings_join(&device->unit_ids, ",");
        rule.holds = matcher_test(rule.matcher, all, right);
    }
    return rule;
}

bool device_rule_holds(const DeviceRule *rule, int64_t unit)
{
    return rule->holds && (!rule->varies || holds_for(rule, unit));
}

void device_rule_free(DeviceRule *rule)
{
    matcher_free(rule->matcher);
}
