# A virtual machine, whose SSH port is in the registry. It needs qemu-system-x86_64 on the node.
#
#   orch job run -var image=https://files.example/disk.qcow2 examples/machine/machine.nomad.hcl
#   orch alloc logs -f -job machine    # its serial console
#   orch service info machine-ssh
variable "image" {
  description = "The address of a disk that boots."
  type        = string
}

variable "accelerator" {
  description = "kvm is much faster, where the node has it."
  default     = "tcg"
}

job "machine" {
  group "machine" {
    network {
      port "ssh" {}
    }

    service {
      name     = "machine-ssh"
      provider = "nomad"
      port     = "ssh"
    }

    task "guest" {
      driver = "qemu"

      # Stopping presses its power button, and gives it this long.
      kill_timeout = "30s"

      artifact {
        source      = var.image
        destination = "local/disk"
        mode        = "file"
      }

      config {
        image_path  = "local/disk"
        accelerator = var.accelerator

        port_map {
          ssh = 22
        }
      }

      resources {
        cpu    = 500
        memory = 512
      }
    }
  }
}
