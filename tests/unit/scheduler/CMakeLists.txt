orch_unit_tests(sim_world)
target_sources(test_scheduler_policies PRIVATE ${PROJECT_SOURCE_DIR}/examples/plugins/gpu_hours/gpu_hours.c)
