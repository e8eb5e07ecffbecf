# The page's files and the libraries that it loads, as a table in C.
set(ORCH_JAVASCRIPT /usr/share/javascript CACHE PATH "The folder that has chart.js, codemirror and xterm")

# Pairs of a name in the page and a file.
set(libraries
    chart.js ${ORCH_JAVASCRIPT}/chart.js/chart.min.js
    codemirror.js ${ORCH_JAVASCRIPT}/codemirror/lib/codemirror.js
    codemirror.css ${ORCH_JAVASCRIPT}/codemirror/lib/codemirror.css
    codemirror-simple.js ${ORCH_JAVASCRIPT}/codemirror/addon/mode/simple.js)
if(NOT EXISTS ${ORCH_JAVASCRIPT}/chart.js/chart.min.js OR NOT EXISTS ${ORCH_JAVASCRIPT}/codemirror/lib/codemirror.js)
  message(FATAL_ERROR "The web page needs Chart.js 3 and CodeMirror 5 in ${ORCH_JAVASCRIPT}: install libjs-chart.js and "
                      "libjs-codemirror, as ./dev does, or set ORCH_JAVASCRIPT.")
endif()

# Debian 12's libjs-xterm holds no terminal, so ./dev unpacks Debian 13's. The fit addon has this name from version 5 on.
set(fit xterm/addons/fit/xterm-addon-fit.js)
file(GLOB fit CONFIGURE_DEPENDS ${ORCH_JAVASCRIPT}/${fit} ${PROJECT_SOURCE_DIR}/build/xterm/usr/share/javascript/${fit})
if(fit)
  list(GET fit 0 fit)
  cmake_path(SET xterm NORMALIZE ${fit}/../../..)
  list(APPEND libraries xterm.js ${xterm}xterm.js xterm.css ${xterm}xterm.css xterm-fit.js ${fit})
  install(FILES ${xterm}../../doc/libjs-xterm/copyright DESTINATION share/doc/orch RENAME copyright.libjs-xterm OPTIONAL)
else()
  message(WARNING "The web page will have no terminal, since there is no xterm.js 5. Run ./dev build, which unpacks Debian 13's "
                  "libjs-xterm in build/xterm, or install that package.")
  set(nothing ${CMAKE_CURRENT_BINARY_DIR}/nothing)
  file(CONFIGURE OUTPUT ${nothing} CONTENT "")
  list(APPEND libraries xterm.js ${nothing} xterm.css ${nothing} xterm-fit.js ${nothing})
endif()

file(GLOB_RECURSE paths CONFIGURE_DEPENDS assets/*)
list(APPEND paths ${CMAKE_CURRENT_SOURCE_DIR}/index.html)
foreach(path IN LISTS paths)
  cmake_path(RELATIVE_PATH path OUTPUT_VARIABLE name)
  list(APPEND names ${name})
endforeach()
while(libraries)
  list(POP_FRONT libraries name path)
  list(APPEND names assets/libraries/${name})
  list(APPEND paths ${path})
endwhile()

add_custom_command(OUTPUT files.c DEPENDS embed.cmake ${paths} VERBATIM
                   COMMAND ${CMAKE_COMMAND} "-DNAMES=${names}" "-DPATHS=${paths}" -DOUTPUT=files.c
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)
add_library(orch_ui STATIC files.c)
target_include_directories(orch_ui PUBLIC ${PROJECT_SOURCE_DIR}/core)
