find_library(LTDL_LIBRARY ltdl REQUIRED)

orch_core_library(orch_model orch_shim orch::sdk ${LTDL_LIBRARY} ${CMAKE_DL_LIBS})

# Each interfaces/NAME.c defines NAME_interface, but for NAME_rules.c.
file(GLOB interface_sources CONFIGURE_DEPENDS interfaces/*.c)
set(ORCH_INTERFACE_SOURCES ${interface_sources} CACHE INTERNAL "")

# Compiles plugin_interfaces into the target: the core's interfaces, and those of any further source files.
function(orch_list_interfaces target)
  foreach(source IN LISTS ORCH_INTERFACE_SOURCES ARGN)
    cmake_path(GET source STEM name)
    list(APPEND names ${name})
  endforeach()
  list(FILTER names EXCLUDE REGEX "_rules$")
  list(SORT names)
  list(TRANSFORM names APPEND _interface)
  list(JOIN names ", " declared)
  list(JOIN names ", &" listed)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${target}_interfaces.c)
  file(CONFIGURE OUTPUT ${output} CONTENT [[
#include "plugin/host/interface.h"
extern const Interface @declared@;
const Interface *const plugin_interfaces[] = {&@listed@, NULL};
]] @ONLY)
  target_sources(${target} PRIVATE ${output} ${ARGN})
endfunction()

orch_list_interfaces(orch_plugin)
