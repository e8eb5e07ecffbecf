# The page's files and the libraries that it loads, as a table in C.
set(ORCH_JAVASCRIPT /usr/share/javascript CACHE PATH "The folder that has codemirror and chart.js")
set(ORCH_NODE_MODULES "" CACHE PATH "A node_modules with the packages of core/cmd/orch/ui/package.json; empty has npm install them")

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

# Debian 12's libjs-xterm holds no terminal, so xterm.js comes from npm, at the versions and checksums of the lock file.
set(modules ${ORCH_NODE_MODULES})
if(NOT modules)
  set(modules ${CMAKE_CURRENT_BINARY_DIR}/node_modules)
endif()
set(from_npm ${modules}/@xterm/xterm/lib/xterm.mjs ${modules}/@xterm/xterm/css/xterm.css
             ${modules}/@xterm/addon-fit/lib/addon-fit.mjs)
set(npm_names xterm.js xterm.css xterm-fit.js)
foreach(name path IN ZIP_LISTS npm_names from_npm)
  list(APPEND libraries ${name} ${path})
endforeach()
if(NOT ORCH_NODE_MODULES)
  find_program(NPM npm)
  if(NOT NPM)
    message(FATAL_ERROR "The web page needs xterm.js: install npm, as ./dev does, or set ORCH_NODE_MODULES.")
  endif()
  add_custom_command(OUTPUT ${from_npm} DEPENDS package.json package-lock.json VERBATIM
                     COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/package.json
                             ${CMAKE_CURRENT_SOURCE_DIR}/package-lock.json .
                     COMMAND ${NPM} ci --ignore-scripts --prefer-offline --no-audit --no-fund --loglevel=error
                     COMMAND ${CMAKE_COMMAND} -E touch ${from_npm})
endif()
foreach(package IN ITEMS xterm addon-fit)
  install(FILES ${modules}/@xterm/${package}/LICENSE DESTINATION share/doc/orch RENAME copyright.xterm.js-${package})
endforeach()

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
