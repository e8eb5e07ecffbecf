pkg_check_modules(CDI REQUIRED IMPORTED_TARGET GLOBAL jansson yaml-0.1)
pkg_check_modules(CDI_JSON REQUIRED IMPORTED_TARGET jansson)

orch_bundled_plugin(PkgConfig::CDI)

# For the fuzz target.
add_library(orch_cdi STATIC EXCLUDE_FROM_ALL document.c spec.c units.c)
target_include_directories(orch_cdi PUBLIC ${PROJECT_SOURCE_DIR}/plugins)
target_link_libraries(orch_cdi PUBLIC orch::util PkgConfig::CDI)

add_executable(orch-nvml nvml/main.c)
target_link_libraries(orch-nvml PRIVATE orch::util PkgConfig::CDI_JSON ${CMAKE_DL_LIBS})
set_target_properties(orch-nvml PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${ORCH_PLUGIN_DIR})
add_dependencies(cdi orch-nvml)
install(TARGETS orch-nvml RUNTIME DESTINATION ${ORCH_PLUGIN_DIR})
