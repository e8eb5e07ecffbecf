orch_unit_tests(orch_server orch_client orch_shim)
target_compile_definitions(test_releases_wire_numbers PRIVATE FROZEN="${PROJECT_SOURCE_DIR}/tests/releases/wire_numbers.txt")

# The files with field tables are compiled again, after members.h, and take the place of those in the libraries.
# A table that is private to one of them, and that no other leads to, is named here, and the test sees it as private_NAME.
set(private_in_state/snapshot.c header_type)
set(private_in_server/keyring.c keyring_type plaintext_type)
set(private_in_client/store/store.c entry_type)
set(private_in_client/meta.c node_meta_type)
set(private_in_client/files/disk_stream.c frame_type)

set(core ${PROJECT_SOURCE_DIR}/core)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${core} ${core}/model/*.c ${core}/state/*.c ${core}/server/*.c ${core}/client/*.c)
foreach(source IN LISTS sources)
  file(STRINGS ${core}/${source} tables REGEX "= TYPE\\(")
  if(tables)
    set(text "#include \"unit/releases/members.h\"\n#include \"${source}\"\n")
    foreach(name IN LISTS private_in_${source})
      string(APPEND text "const Type *const private_${name} = &${name};\n")
    endforeach()
    file(CONFIGURE OUTPUT tables/${source} CONTENT "${text}")
    target_sources(test_releases_wire_numbers PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/tables/${source})
  endif()
endforeach()
