orch_unit_tests(sim_world)
