namespace "*" {
  policy       = "write"
  capabilities = ["alloc-node-exec"]
  variables {
    path "a/*" { capabilities = ["read", "destroy"] }
  }
}
namespace { policy = "scale" }
host_volume "db-*" { policy = "read" }
node_pool "gpu" { capabilities = ["read"] }
node { policy = "read" }
agent { policy = "write" }
operator { capabilities = ["snapshot-save"] }
quota { policy = "deny" }
plugin { policy = "list" }
