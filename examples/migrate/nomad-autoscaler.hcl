scaling "batch_clients" {
  enabled = true
  min     = 1
  max     = 20

  policy {
    cooldown = "2m"

    check "cpu" {
      source = "nomad-apm"
      query  = "percentage-allocated_cpu"

      strategy "target-value" {
        target = 70
      }
    }

    target "aws-asg" {
      aws_asg_name        = "nomad-batch"
      node_class          = "batch"
      node_drain_deadline = "10m"
      node_purge          = "true"
    }
  }
}
