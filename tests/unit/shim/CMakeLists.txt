orch_unit_tests(orch_shim orch_base)
