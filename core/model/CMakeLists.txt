pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8)

orch_core_library(orch_base PkgConfig::PCRE2)
target_compile_options(orch_model PUBLIC -fno-strict-aliasing) # the walks reach every VEC through one type
