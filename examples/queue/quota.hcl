# At most two pieces of work at a time. See digest.nomad.hcl.
name = "two-at-a-time"

limit {
  region = "global"

  region_limit {
    allocations = 2
  }
}
