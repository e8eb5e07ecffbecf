# Beside orch, but not installed.
add_executable(orch-fleet main.c node.c)
target_include_directories(orch-fleet PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(orch-fleet PRIVATE orch_client)
add_dependencies(product orch-fleet)
