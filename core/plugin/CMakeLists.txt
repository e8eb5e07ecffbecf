find_library(LTDL_LIBRARY ltdl REQUIRED)

orch_core_library(orch_model orch_shim orch::sdk ${LTDL_LIBRARY} ${CMAKE_DL_LIBS})

add_executable(orch-plugin-host main.c)
target_link_libraries(orch-plugin-host PRIVATE orch_plugin)
set_target_properties(orch-plugin-host PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/orch)
install(TARGETS orch-plugin-host RUNTIME DESTINATION libexec/orch)
