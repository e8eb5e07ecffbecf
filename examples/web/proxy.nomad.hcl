# Traefik on every node, routing to each service that has the tag traefik.enable=true. See web.nomad.hcl.
variable "traefik" {
  description = "The program, unless it is on the agents' PATH."
  default     = "traefik"
}

variable "api" {
  description = "An agent's API, as the nodes reach it."
  default     = "http://127.0.0.1:4646"
}

variable "port" {
  description = "Where to take requests; 0 for any free port."
  type        = number
  default     = 8080
}

job "proxy" {
  type = "system"

  group "proxy" {
    network {
      port "http" {
        static = var.port
      }
    }

    service {
      name     = "proxy"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/ping"
        interval = "5s"
        timeout  = "2s"
      }
    }

    task "traefik" {
      driver = "raw_exec"

      config {
        command = var.traefik
        args = [
          "--global.checkNewVersion=false",
          "--global.sendAnonymousUsage=false",
          "--entryPoints.web.address=${NOMAD_ADDR_http}",
          "--ping.entryPoint=web",
          "--providers.nomad.endpoint.address=${var.api}",
          "--providers.nomad.exposedByDefault=false",
          # Follow the event stream, and act on it at once. Otherwise Traefik is up to 17 seconds behind.
          "--providers.nomad.watch=true",
          "--providers.providersThrottleDuration=100ms",
        ]
      }

      resources {
        cpu    = 100
        memory = 128
      }
    }
  }
}
