# Each bench_NAME.c is a program that prints its figures. tests/bench/run runs them.
file(GLOB sources CONFIGURE_DEPENDS bench_*.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM target)
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE orch_commands sim_world)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
