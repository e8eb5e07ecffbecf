pkg_check_modules(TEMPLATE_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL gnutls yaml-0.1)
find_library(UNISTRING_LIBRARY unistring REQUIRED)

orch_core_library(orch_model PkgConfig::TEMPLATE_LIBRARIES ${UNISTRING_LIBRARY})
