# Dynamic blocks: nested, labelled, among static ones, and over each kind of collection.
locals {
  groups = {
    web = { count = 2, ports = { http = 80, admin = 0 } }
    db  = { count = 1, ports = {} }
  }
}

job "dynamic" {
  group "first" {}

  dynamic "group" {
    for_each = local.groups
    iterator = each
    labels   = ["g-${each.key}"]

    content {
      count = each.value.count

      network {
        dynamic "port" {
          for_each = each.value.ports
          labels   = [port.key]
          content {
            static = port.value
          }
        }
      }

      dynamic "restart" {
        for_each = each.key == "db" ? [1] : []
        content {
          attempts = 0
        }
      }

      task "t" {
        dynamic "artifact" {
          for_each = setunion(["y", "x"])
          content {
            source = "${each.key}/${artifact.key}/${artifact.value}/${node.class}"
          }
        }

        dynamic "env" {
          for_each = [each.value]
          content {
            POSITION = env.key
            COUNT    = env.value.count
          }
        }
      }
    }
  }

  group "last" {}
}
