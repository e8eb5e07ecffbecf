pkg_check_modules(HTTP REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd gnutls)
find_library(WSLAY_LIBRARY wslay REQUIRED)

orch_core_library(orch_tls PkgConfig::HTTP ${WSLAY_LIBRARY} ${CMAKE_DL_LIBS})

# libcurl brings some thirty libraries with it, so it is loaded only by a process that uses it. See curl.h.
pkg_check_modules(CURL REQUIRED libcurl)
list(GET CURL_LINK_LIBRARIES 0 curl_library)
execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${curl_library} OUTPUT_VARIABLE curl_dump COMMAND_ERROR_IS_FATAL ANY)
if(NOT curl_dump MATCHES "SONAME +([^ \n]+)")
  message(FATAL_ERROR "${curl_library} is not a shared library")
endif()
set(CURL_SONAME ${CMAKE_MATCH_1} CACHE INTERNAL "The docker plugin loads it too")
target_compile_definitions(orch_http PRIVATE CURL_SONAME="${CURL_SONAME}")
target_include_directories(orch_http SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
