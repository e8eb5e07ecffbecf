pkg_check_modules(DOCKER_JSON REQUIRED IMPORTED_TARGET jansson)

# What the plugin and its follower both need to speak to an engine. libcurl is loaded on first use.
add_library(orch_docker_engine INTERFACE)
target_link_libraries(orch_docker_engine INTERFACE orch::util PkgConfig::DOCKER_JSON ${CMAKE_DL_LIBS})
target_compile_definitions(orch_docker_engine INTERFACE CURL_SONAME="${CURL_SONAME}")
target_include_directories(orch_docker_engine SYSTEM INTERFACE ${CURL_INCLUDE_DIRS})

orch_bundled_plugin(orch_docker_engine)

add_executable(orch-docker-follower follower/leftovers.c follower/main.c engine.c)
target_link_libraries(orch-docker-follower PRIVATE orch_docker_engine Threads::Threads)

# It runs in an empty image, where there is no library to load.
add_executable(orch-docker-holder holder/main.c)
target_compile_options(orch-docker-holder PRIVATE -fno-sanitize=all)
target_link_options(orch-docker-holder PRIVATE -fno-sanitize=all)
target_link_libraries(orch-docker-holder PRIVATE $<IF:$<BOOL:${ORCH_HAVE_STATIC_PIE}>,-static-pie,-static>)

foreach(program orch-docker-follower orch-docker-holder)
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/plugins)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${ORCH_PLUGIN_DIR})
  add_dependencies(docker ${program})
  install(TARGETS ${program} RUNTIME DESTINATION ${ORCH_PLUGIN_DIR})
endforeach()
