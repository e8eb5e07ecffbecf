/* Laws of the language, tried on expressions made from fixed seeds. A failure prints the expression. */
#include "base/data/random.h"
#include "evaluate.h"
#include "support/loop.h"

enum {
    SEEDS = 2000
};

#define PICK(random, ...)                                                                                              \
    ((const char *const[]){__VA_ARGS__}[random_below(random, (int64_t)COUNT_OF(((const char *const[]){__VA_ARGS__})))])

static void assert_gives(const char *text, const char *wanted)
{
    AUTO_FREE char *got = evaluate(text);
    if (strcmp(got, wanted) != 0)
        fail_msg("%s\nshould be %s\nand is    %s", text, wanted, got);
}

/* One value, as it may be written and as JSON has it. */
typedef struct {
    Random random;
    Buf source, json;
} Sample;

static void sample_free(Sample *sample)
{
    buf_free(&sample->source);
    buf_free(&sample->json);
}

static void add(Sample *sample, const char *source, const char *json)
{
    buf_add_text(&sample->source, source);
    buf_add_text(&sample->json, json);
}

static void add_string(Sample *sample)
{
    static const char *const pieces[][2] = {
        {"a", "a"},
        {" ", " "},
        {"é", "é"},
        {"e\\u0301", "é"},
        {"\\U0001F600", "😀"},
        {"\\n", "\\n"},
        {"\\\"", "\\\""},
        {"\\\\", "\\\\"},
        {"$${", "${"},
        {"%%{", "%{"},
        {"$a", "$a"},
        {"#", "#"},
        {"/*", "/*"},
        {"${1 + 1}.", "2."},
        {"${a.b}.", "${a.b}."},
        {"<", "\\u003c"},
        {": ", ": "},
        {"no", "no"},
        {"1", "1"},
        {"%{ if false }x%{ else }y%{ endif }", "y"},
    };
    add(sample, "\"", "\"");
    for (int64_t count = random_below(&sample->random, 6); count; count--) {
        int64_t piece = random_below(&sample->random, COUNT_OF(pieces));
        add(sample, pieces[piece][0], pieces[piece][1]);
    }
    add(sample, "\"", "\"");
}

static void add_value(Sample *sample, int depth)
{
    static const char *const scalars[][2] = {{"null", "null"},    {"true", "true"},
                                             {"-0.250", "-0.25"}, {"1e3", "1000"},
                                             {"(\n7)", "7"},      {"18446744073709551617", "18446744073709551617"}};
    Random *random = &sample->random;
    int64_t kind = random_below(random, depth < 4 ? 4 : 2), count = random_below(random, 4);
    if (kind == 0) {
        int64_t scalar = random_below(random, COUNT_OF(scalars));
        add(sample, scalars[scalar][0], scalars[scalar][1]);
        return;
    }
    if (kind == 1) {
        add_string(sample);
        return;
    }
    add(sample, kind == 2 ? "[" : "{", kind == 2 ? "[" : "{");
    for (int i = 0; i < count; i++) {
        add(sample, PICK(random, "", " ", "\t", "\n", " # note\n", "/* ] */", "// }\n"), i ? "," : "");
        if (kind == 3) {
            const char *quote = PICK(random, "", "\"");
            buf_printf(&sample->source, "%sk%d%s%s", quote, i, quote, PICK(random, "=", " = ", ": "));
            buf_printf(&sample->json, "\"k%d\":", i);
        }
        add_value(sample, depth + 1);
        add(sample, i + 1 == count ? PICK(random, "", ",", "\n") : kind == 3 ? PICK(random, ",", "\n") : ",", "");
    }
    add(sample, kind == 2 ? "]" : "}", kind == 2 ? "]" : "}");
}

static void a_value_is_the_same_however_it_is_written_or_carried(void **state)
{
    (void)state;
    static const char *const carriers[][2] = {
        {"", ""},
        {"jsondecode(jsonencode(", "))"},
        {"yamldecode(yamlencode(", "))"},
        {"\"${", "}\""},
        {"[for x in [", "] : x][0]"},
        {"try([][0], ", ")"},
        {"[{ a = ", " }][*].a"},
    };
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        CLEANUP(sample_free) Sample sample = {.random = {seed}};
        add_value(&sample, 0);
        for (size_t i = 0; i < COUNT_OF(carriers); i++) {
            bool gives_list = i + 1 == COUNT_OF(carriers);
            AUTO_FREE char *text = xasprintf("%s%s%s", carriers[i][0], sample.source.data, carriers[i][1]);
            AUTO_FREE char *wanted =
                xasprintf("%s%s%s", gives_list ? "[" : "", sample.json.data, gives_list ? "]" : "");
            assert_gives(text, wanted);
        }
    }
}

/* Writes a sum of products with only the brackets that precedence needs, and returns its value. */
static int64_t add_sum(Random *random, Buf *text, int depth)
{
    int64_t sum = 0;
    for (int64_t term = 0, terms = 1 + random_below(random, 3); term < terms; term++) {
        bool minus = term && random_below(random, 2);
        buf_add_text(text, !term ? "" : minus ? " - " : " + ");
        int64_t product = 1;
        for (int64_t factor = 0, factors = 1 + random_below(random, 2); factor < factors; factor++) {
            int64_t value = random_below(random, 19) - 9;
            buf_add_text(text, factor ? "*" : "");
            if (depth < 2 && random_below(random, 3) == 0) {
                buf_add_char(text, '(');
                value = add_sum(random, text, depth + 1);
                buf_add_char(text, ')');
            } else {
                buf_add_int(text, value);
            }
            product *= value;
        }
        if (random_below(random, 4) == 0) {
            buf_add_text(text, " % 7");
            product %= 7;
        }
        sum += minus ? -product : product;
    }
    return sum;
}

static void operators_bind_as_they_do_in_c(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        Random random = {seed};
        AUTO_BUF Buf text = {0};
        static const char *const joints[] = {" < ", " || ", " >= ", " && ", " != ", " ? ", " : ", ""};
        int64_t sums[COUNT_OF(joints)];
        for (size_t i = 0; i < COUNT_OF(joints); i++) {
            sums[i] = add_sum(&random, &text, 0);
            buf_add_text(&text, joints[i]);
        }
        int64_t value = sums[0] < sums[1] || (sums[2] >= sums[3] && sums[4] != sums[5]) ? sums[6] : sums[7];
        AUTO_FREE char *wanted = xasprintf("%lld", (long long)value);
        assert_gives(text.data, wanted);
    }
}

static void a_damaged_expression_gives_a_value_or_a_place(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 5 * (uint64_t)SEEDS; seed++) {
        CLEANUP(sample_free) Sample sample = {.random = {seed}};
        add_value(&sample, 0);
        size_t at = (size_t)random_below(&sample.random, (int64_t)sample.source.size);
        sample.source.data[at] =
            *PICK(&sample.random, "", "\"", "{", "}", "[", "(", "$", "%", "\\", "\n", "<", ".", "*", "\xff");
        AUTO_FREE char *said = evaluate(sample.source.data);
        AUTO_JSON json_t *json = json_loads(said, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
        if (!json && strncmp(said, "x:", 2) != 0)
            fail_msg("%s\ngives %s", sample.source.data, said);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_is_the_same_however_it_is_written_or_carried),
        cmocka_unit_test(operators_bind_as_they_do_in_c),
        cmocka_unit_test(a_damaged_expression_gives_a_value_or_a_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
