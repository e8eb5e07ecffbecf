# A build with sanitizers is not one to ship.
if(ORCH_SANITIZE)
  return()
endif()

find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_test(NAME hardening COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/check.py ${CMAKE_READELF}
                                ${PROJECT_BINARY_DIR} $<$<BOOL:${ORCH_FORTIFIED}>:--fortified>
                                $<$<AND:$<BOOL:${ORCH_FORTIFIED}>,$<BOOL:${ORCH_HAVE_STATIC_PIE}>>:--static>
         COMMAND_EXPAND_LISTS)
