cmake_minimum_required(VERSION 3.22)
project(orch VERSION 0.2.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "The kind of build" FORCE)
endif()
# Assertions state invariants, so they stay on in every build.
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")

option(ORCH_WERROR "Treat warnings as errors" OFF)
option(ORCH_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(ORCH_UBSAN_MESSAGES "With ORCH_SANITIZE, say what was undefined, and not only on which line" OFF)
option(ORCH_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(ORCH_UNTESTED_LIBRARIES "Allow versions of libraft and nng that orch has not been tested with" OFF)
option(ORCH_TESTS "Build the tests" ON)

set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)
if(ORCH_WERROR)
  add_compile_options(-Werror)
endif()
if(ORCH_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
  # The messages' data is 9 MB, which adds two thirds to what each command of a test costs. Without it, undefined
  # behaviour is an illegal instruction, and ASan prints its stack.
  if(NOT ORCH_UBSAN_MESSAGES)
    add_compile_options(-fsanitize-undefined-trap-on-error)
    add_link_options(-fsanitize-undefined-trap-on-error)
  endif()
endif()

if(ORCH_SANITIZE_THREADS)
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
endif()

# Hardening. Fortification needs the optimiser, and would hide calls from the sanitizers.
include(CheckPIESupported)
check_pie_supported()
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack)
if(CMAKE_BUILD_TYPE MATCHES "Rel" AND NOT ORCH_SANITIZE AND NOT ORCH_SANITIZE_THREADS)
  set(ORCH_FORTIFIED ON)
  add_compile_options(-fstack-protector-strong -fstack-clash-protection -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# Adds every folder below this one that has a CMakeLists.txt.
function(orch_add_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# Makes the target `product` build all that a folder and those below it define.
function(orch_add_to_product folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  if(targets)
    add_dependencies(product ${targets})
  endif()
  foreach(child IN LISTS children)
    orch_add_to_product(${child})
  endforeach()
endfunction()

add_custom_target(product)
foreach(part IN ITEMS sdk core plugins)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part})
    orch_add_to_product(${PROJECT_SOURCE_DIR}/${part})
  endif()
endforeach()
if(ORCH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
