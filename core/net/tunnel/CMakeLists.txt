orch_core_library(orch_http orch_rpc)
