{
  "variable": {"zones": {"type": "list(string)", "default": ["a", 1, "${not.a.template}"]}},
  "locals": {"count": "${length(var.zones)}"},
  "job": {
    "json-form": {
      "//": "HCL's JSON form, which is told by its first brace.",
      "datacenters": "${var.zones}",
      "meta": {"loud": "${upper(\"x\")}!"},
      "constraint": [{"attribute": "$${attr.a}", "value": 1}, {"distinct_hosts": true}],
      "update": null,
      "group": [{"g": {"count": "${local.count}", "task": {"t": {"config": {"map": {"a": 1}, "list": [{"b": 2}]}}}}}],
      "dynamic": {
        "affinity": {"for_each": [10, 20], "iterator": "it", "content": {"weight": "${it.value + it.key}"}}
      }
    }
  }
}
