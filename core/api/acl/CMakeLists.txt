orch_core_library(orch_hcl orch_http)
