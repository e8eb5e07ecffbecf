add_library(orch_sdk INTERFACE)
add_library(orch::sdk ALIAS orch_sdk)
target_include_directories(orch_sdk INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)

add_subdirectory(util)
include(${CMAKE_CURRENT_SOURCE_DIR}/cmake/OrchPlugin.cmake)

# The SDK's version is the ABI's.
file(READ include/orch/plugin.h header)
string(REGEX REPLACE ".*ORCH_ABI_MAJOR ([0-9]+).*define ORCH_ABI_MINOR ([0-9]+).*" "\\1.\\2" ORCH_ABI "${header}")

# The build folder is laid out as an installation, so `orch plugin new` works from either.
set(share ${PROJECT_BINARY_DIR}/share)
file(GLOB_RECURSE copied CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} include/orch/* templates/* cmake/*)
foreach(source IN LISTS copied)
  string(REGEX REPLACE "^templates/" "share/orch/templates/" copy ${source})
  string(REGEX REPLACE "^cmake/" "share/cmake/orch-sdk/" copy ${copy})
  configure_file(${source} ${PROJECT_BINARY_DIR}/${copy} COPYONLY)
endforeach()
# What links with an instrumented library needs the sanitizer's runtime.
get_directory_property(ORCH_UTIL_LINK_OPTIONS LINK_OPTIONS)
list(FILTER ORCH_UTIL_LINK_OPTIONS INCLUDE REGEX "^-fsanitize=")
configure_file(orch-sdk-config.cmake.in ${share}/cmake/orch-sdk/orch-sdk-config.cmake @ONLY)
configure_file(orch-sdk.pc.in ${share}/pkgconfig/orch-sdk.pc @ONLY)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(${share}/cmake/orch-sdk/orch-sdk-config-version.cmake
                                 VERSION ${ORCH_ABI} COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)

install(DIRECTORY include/orch DESTINATION include)
install(DIRECTORY ${share}/cmake ${share}/orch ${share}/pkgconfig DESTINATION share)
