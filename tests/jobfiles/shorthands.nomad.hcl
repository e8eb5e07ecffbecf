/* What a file may leave out or say in short,
   and how a driver's config is shaped. */
job shorthands {
  id = "other" // the name stays the label

  constraint { distinct_hosts = true }
  constraint {
    attribute = attr.kernel.version
    semver    = ">= 5"
  }
  affinity {
    attribute        = "${meta.disks}"
    set_contains_any = "ssd,nvme"
  }

  vault {
    role = "job"
  }

  task "alone" {
    driver       = "docker"
    user         = 1000
    leader       = "true"
    kill_timeout = "1m30.5s"
    env          = { A = 1.50, "b.c" = true }

    config {
      dropped  = null
      map      = { inner = { kept = null } }
      computed = merge({ a = 1 })
      mount {
        type = "bind"
      }
      mount {
        options "a" "b" { size = 1 }
      }
    }

    identity { env = true }
    template { data = "" }
  }

  group "g" {
    count = "2"
    vault {
      role = "group"
    }
    task "t" {}
  }
}
