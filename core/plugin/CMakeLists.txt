find_library(LTDL_LIBRARY ltdl REQUIRED)

orch_core_library(orch_base orch_shim orch::sdk ${LTDL_LIBRARY} ${CMAKE_DL_LIBS})
