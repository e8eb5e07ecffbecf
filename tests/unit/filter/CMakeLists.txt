orch_unit_tests(orch_model)
target_sources(test_filter_expressions PRIVATE ${PROJECT_SOURCE_DIR}/core/api/filter/filter_parse.c
                                               ${PROJECT_SOURCE_DIR}/core/api/filter/filter_match.c)
