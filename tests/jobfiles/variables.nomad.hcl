# Variables with types and validation, and locals in any order.
variable "text" {
  type        = string
  default     = 1
  description = "A number becomes text."
}

variable "sizes" {
  type    = map(number)
  default = { small = "1", large = 2 * 4 }

  validation {
    condition     = length(var.sizes) > 1
    error_message = "There must be a choice."
  }
}

variable "zones" {
  type    = set(string)
  default = ["b", "a", "b"]
}

variable "services" {
  type    = list(object({ name = string, ports = tuple([number, bool]) }))
  default = [{ name = 7, ports = ["80", "true"], dropped = 1 }]
}

variable "nothing" {
  type    = string
  default = null
}

variables {
  untyped = { list = [1, "a"], text = "$${kept}" }
}

locals {
  last  = "${local.first}-${local.middle.name}"
  first = upper(var.text)
}

locals {
  middle = { name = "${local.first}${attr.cpu.arch}" }
}

job "variables" {
  datacenters = var.zones
  region      = var.nothing
  priority    = var.sizes["large"]

  meta = {
    variables   = jsonencode(var)
    locals      = jsonencode(local)
    "with.dots" = var.services[0].name
    (var.text)  = var.sizes == {} ? "none" : join(",", keys(var.sizes))
  }
}
