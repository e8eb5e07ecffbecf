variable "v" {
  type    = list(number)
  default = [1]
  validation {
    condition     = length(var.v) > 0
    error_message = "No."
  }
}
locals {
  a = local.b
  b = "${attr.x}"
}
job "j" {
  update { canary = 1 }
  constraint { distinct_hosts = true }
  dynamic "group" {
    for_each = var.v
    labels   = ["g${group.key}"]
    content {
      network {
        port "p" { static = 1 }
      }
      service { port = "p" }
      task "t" {
        driver = "d"
        env { A = local.a }
        config {
          b "l" { c = { d = 1 } }
        }
      }
    }
  }
}
