# A web service that can be updated, and its nodes drained, without dropping a request. It needs python3.
#
#   orch job run examples/web/proxy.nomad.hcl
#   orch job run examples/web/web.nomad.hcl
#   curl localhost:8080
#   orch job run -var release=2 examples/web/web.nomad.hcl
variable "release" {
  type    = string
  default = "1"
}

job "web" {
  group "web" {
    count = 3

    # An instance serves on after it has left the registry, since a busy Traefik can take seconds to act on the news.
    shutdown_delay = "5s"

    update {
      max_parallel     = 1
      min_healthy_time = "1s"
      auto_revert      = true
    }

    migrate {
      min_healthy_time = "1s"
    }

    network {
      port "http" {}
    }

    service {
      name     = "web"
      provider = "nomad"
      port     = "http"
      tags     = ["traefik.enable=true", "traefik.http.routers.web.rule=PathPrefix(`/`)"]

      check {
        type     = "http"
        path     = "/"
        interval = "5s"
        timeout  = "2s"

        check_restart {
          limit = 3
          grace = "30s"
        }
      }
    }

    task "serve" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          cd local
          echo "release ${var.release} from $NOMAD_SHORT_ALLOC_ID" > index.html
          exec python3 -m http.server --bind $NOMAD_IP_http $NOMAD_PORT_http
        SCRIPT
        ]
      }

      resources {
        cpu    = 50
        memory = 64
      }
    }
  }
}
