orch_core_library(orch_hcl)
