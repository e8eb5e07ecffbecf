pkg_check_modules(HCL_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL gnutls libcrypt libpcre2-8 mpfr yaml-0.1)
find_library(UNISTRING_LIBRARY unistring REQUIRED)

orch_core_library(orch_model PkgConfig::HCL_LIBRARIES ${UNISTRING_LIBRARY})
