/* Large jobs outlive the command that removes them, and are then freed. */
#include "server/job_disposal.h"
#include "support/cluster.h"
#include "support/loop.h"

/* Returns a reference to the stored job's first group, which tells when the job has been freed. */
static Group *register_with_groups(const char *id, int count)
{
    Job *job = world_job(id, "service", 0, 10, 16, "", "", "");
    for (int number = 1; number < count; number++) {
        Group *group = record_clone(job->groups.items[0]);
        free(group->name);
        group->name = xasprintf("g%d", number);
        vec_push(&job->groups, group);
    }
    run(job);
    return record_ref(job_entry_job(job_named(id))->groups.items[0]);
}

static void a_large_job_is_freed_later_and_only_once_nothing_else_holds_it(void **state)
{
    (void)state;
    JobDisposal *disposal = job_disposal_start(uv_default_loop(), world->state);
    AUTO_RECORD Group *small = register_with_groups("small", 2), *held = register_with_groups("held", 20),
                      *large = register_with_groups("large", 20);
    Job *holder = record_ref(job_entry_job(job_named("held")));
    world_stop(world, "default", "small", true);
    world_stop(world, "default", "held", true);
    world_stop(world, "default", "large", true);
    world_settle(world);
    assert_int_equal(small->record.references, 1);
    assert_int_equal(large->record.references, 2);
    RUN_UNTIL(large->record.references == 1);
    record_unref(holder);
    assert_int_equal(held->record.references, 2);
    RUN_UNTIL(held->record.references == 1);
    job_disposal_stop(disposal);
    loop_drain();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(a_large_job_is_freed_later_and_only_once_nothing_else_holds_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
