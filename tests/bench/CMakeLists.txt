# Each bench_NAME.c is a program that prints its figures. tests/bench/run runs them.
file(GLOB sources CONFIGURE_DEPENDS bench_*.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM target)
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE orch_commands sim_world)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME bench.survey_has_a_case_for_every_route_and_command
         COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/bench_survey.py --check)
