# The SDK's library. Its headers are in ../include/orch/util. It links with nothing, so that a program pays only for the
# parts that it calls: json.c and registry.c need jansson, and launcher/ needs libseccomp.
pkg_check_modules(UTIL REQUIRED jansson libseccomp)

file(GLOB sources CONFIGURE_DEPENDS *.c container/*.c)
file(GLOB launcher_sources CONFIGURE_DEPENDS launcher/*.c)
add_library(orch_util STATIC ${sources} ${launcher_sources})
add_library(orch::util ALIAS orch_util)
target_include_directories(orch_util PRIVATE .. ${UTIL_INCLUDE_DIRS})
target_link_libraries(orch_util PUBLIC orch::sdk)
set_target_properties(orch_util PROPERTIES OUTPUT_NAME orch-util C_VISIBILITY_PRESET hidden
                                           ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# A launcher may use any of it: see orch_add_launcher.
if(ORCH_SANITIZE_THREADS)
  target_compile_options(orch_util PRIVATE -fno-sanitize=thread)
endif()
install(TARGETS orch_util ARCHIVE DESTINATION lib)
