orch_unit_tests(orch::util orch_base)
