orch_core_library(orch::util)

add_executable(orch-shim main.c)
target_link_libraries(orch-shim PRIVATE orch_shim)
set_target_properties(orch-shim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/orch)
install(TARGETS orch-shim RUNTIME DESTINATION libexec/orch)

# There is one shim for each task, and a static one costs half the memory and starts sooner. The flag goes with
# the libraries, since among the options CMake's own -pie would follow it, and win.
include(CheckLinkerFlag)
check_linker_flag(C -static-pie ORCH_HAVE_STATIC_PIE)
if(ORCH_HAVE_STATIC_PIE AND NOT ORCH_SANITIZE AND NOT ORCH_SANITIZE_THREADS)
  target_link_libraries(orch-shim PRIVATE -static-pie)
endif()
