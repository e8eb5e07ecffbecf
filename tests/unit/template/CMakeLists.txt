orch_unit_tests(orch_template)
target_compile_definitions(test_template_language PRIVATE CASES="${CMAKE_CURRENT_SOURCE_DIR}/cases.txt")
