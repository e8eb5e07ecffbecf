orch_unit_tests(orch_api)
