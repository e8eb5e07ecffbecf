/* The differences between two versions of a job. */
#include "model/job/job_diff.h"
#include "sample.h"

static void describe_annotations(Buf *out, const Strings *annotations)
{
    VEC_EACH (annotation, annotations)
        buf_printf(out, "<%s>", annotation);
}

static void describe(Buf *out, const Diff *diff)
{
    buf_printf(out, "%c%s", "=+-~"[diff->kind], diff -> name);
    describe_annotations(out, &diff->annotations);
    buf_add_char(out, '(');
    VEC_EACH (field, &diff->fields) {
        buf_printf(out, "%c%s:%s>%s", "=+-~"[field->kind], field -> name, text_or_empty(field->old_text),
                   text_or_empty(field->new_text));
        describe_annotations(out, &field->annotations);
        buf_add_char(out, ' ');
    }
    VEC_EACH (object, &diff->objects)
        describe(out, object);
    VEC_EACH (part, &diff->parts)
        describe(out, part);
    buf_add_char(out, ')');
}

static void assert_diff(const Diff *diff, const char *wanted)
{
    AUTO_BUF Buf text = {0};
    describe(&text, diff);
    assert_string_equal(text.data, wanted);
}

static void order_and_bookkeeping_are_no_change(void **state)
{
    (void)state;
    AUTO_RECORD Job *old =
        sample_job("datacenters = [\"a\", \"b\"];constraint { value = 1 };constraint { value = 2 }", "", "");
    AUTO_RECORD Job *new =
        sample_job("datacenters = [\"b\", \"a\"];constraint { value = 2 };constraint { value = 1 }", "", "");
    new->version = new->revision = 7;
    AUTO_RECORD Diff *diff = job_diff(old, new, true);
    assert_diff(diff, "=j(=g(=t()))");
}

static void each_kind_of_field_shows_its_change(void **state)
{
    (void)state;
    AUTO_RECORD Job *old = sample_job("meta { a = 1 };constraint { value = 1 }", "network {;port p { static = 1 };}",
                                      "config { args = [\"x\", \"y\"] }");
    AUTO_RECORD Job *new =
        sample_job("meta { b = 1 };constraint { value = 2 };datacenters = [\"e\"]", "network {;port p { static = 2 };}",
                   "config { args = [\"x\"] };env { A = 1 };resources { cpu = 7 }");
    AUTO_RECORD Diff *diff = job_diff(old, new, false);
    assert_diff(diff, "~j(-Meta[a]:1> +Meta[b]:>1 ~Datacenters(+Datacenters:>e -Datacenters:*> )"
                      "+Constraint(+Operand:>= +RTarget:>2 )-Constraint(-Operand:=> -RTarget:1> )"
                      "~g(~Network(~Static Port(~Value:1>2 ))"
                      "~t(+Env[A]:>1 ~Config(-args[1]:y> )~Resources(~CPU:100>7 ))))");
}

static void a_plan_shows_context_and_what_each_change_forces(void **state)
{
    (void)state;
    AUTO_RECORD Job *old = sample_job("", "count = 3", "");
    AUTO_RECORD Job *new = sample_job("", "ephemeral_disk { sticky = true }", "user = \"u\"");
    AUTO_RECORD Diff *diff = job_diff_without_groups(old, new);
    assert_diff(diff, "=j()");
    IntMap updates = {0};
    int_map_add(&updates, "create/destroy update", 1);
    vec_push(&diff->parts, job_diff_group(diff, old->groups.items[0], new->groups.items[0], &updates));
    assert_diff(diff, "~j(~g(~Count:3>1<forces destroy> ~EphemeralDisk(=Migrate:false>false =SizeMB:300>300 "
                      "~Sticky:false>true )~t<forces create/destroy update>(+User:>u )))");

    AUTO_RECORD Diff *first = job_diff(NULL, new, true);
    assert_int_equal(first->parts.items[0]->parts.items[0]->kind, DIFF_ADDED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(order_and_bookkeeping_are_no_change),
        cmocka_unit_test(each_kind_of_field_shows_its_change),
        cmocka_unit_test(a_plan_shows_context_and_what_each_change_forces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
