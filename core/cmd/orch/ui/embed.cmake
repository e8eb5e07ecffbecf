# Writes OUTPUT, which defines the table of files.h with each of PATHS under its name in NAMES.
cmake_minimum_required(VERSION 3.22)

set(type.css "text/css; charset=utf-8")
set(type.html "text/html; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.svg "image/svg+xml")

foreach(path IN LISTS PATHS)
  file(SHA1 ${path} digest)
  string(SHA1 version "${version}${digest}")
endforeach()
string(SUBSTRING ${version} 0 12 version)

# The page names its assets by way of the version, so that a browser can keep them.
file(READ ${CMAKE_CURRENT_LIST_DIR}/index.html page)
string(REPLACE "/ui/assets/" "/ui/assets/${version}/" page "${page}")
file(WRITE index.html "${page}")

set(number 0)
foreach(name path IN ZIP_LISTS NAMES PATHS)
  cmake_path(GET name EXTENSION LAST_ONLY extension)
  if(NOT DEFINED type${extension})
    message(FATAL_ERROR "${name}: embed.cmake knows no content type for it")
  endif()
  if(name STREQUAL "index.html")
    set(path ${CMAKE_CURRENT_BINARY_DIR}/index.html)
  endif()
  file(SIZE ${path} size)
  math(EXPR number "${number} + 1")
  string(APPEND data "EMBED(ui_file_${number}, \"${path}\");\n")
  string(APPEND rows "    {\"${name}\", \"${type${extension}}\", ui_file_${number}, ${size}},\n")
endforeach()

# The bytes are in a section of their own, whose pages stay on the disk until a browser asks for them.
file(WRITE ${OUTPUT} "#include \"cmd/orch/ui/files.h\"

#define EMBED(name, path) \\
    __asm__(\".pushsection .rodata.ui, \\\"a\\\"\\n\" #name \": .incbin \\\"\" path \"\\\"\\n.popsection\"); \\
    extern const char name[] __attribute__((visibility(\"hidden\")))

${data}
const char ui_version[] = \"${version}\";

const UiFile ui_files[] = {
${rows}    {0},
};
")
