# A short run, in which each fault comes once.
add_test(NAME chaos COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run)
set_tests_properties(chaos PROPERTIES TIMEOUT 600 COST 50 SKIP_RETURN_CODE 77
                                      ENVIRONMENT ORCH_BINARY=${PROJECT_BINARY_DIR}/bin/orch)
