# Two replicas of Neap, which elect a leader.
#
#   nomad acl policy apply -namespace default -job neap neap policy.hcl   # if ACLs are on
#   nomad var put nomad/jobs/neap pools=@pools.yaml
#   nomad job run -var image=IMAGE -var cluster=prod neap.nomad.hcl
#
# A change to the variable's pools reaches the replicas without a restart.
#
# The port serves metrics and health to all. The dashboard and the snapshot need a token with the policy
# of viewer.hcl. If you add a Connect sidecar, which connects from loopback, add --trust-loopback=false.

variable "image" {
  type        = string
  description = "An image built from Neap's Dockerfile."
}

variable "cluster" {
  type        = string
  description = "The name that marks this cluster's machines in the cloud."
}

variable "cloud" {
  type    = list(string)
  default = ["--cloud", "aws"]
}

variable "node_pool" {
  type        = string
  description = "Where Neap runs. It never removes a client that it runs on, so choose clients that it does not own."
  default     = "default"
}

variable "nomad_address" {
  type        = string
  description = "An agent's HTTP address, in place of the Task API. Neap is then given no workload identity."
  default     = ""
}

job "neap" {
  node_pool = var.node_pool
  priority  = 90

  # Whichever replica leads leaves the other's client alone too.
  meta = {
    "neap.dev/do-not-disrupt" = "true"
  }

  group "neap" {
    count = 2

    spread {
      attribute = "${node.unique.id}"
    }

    network {
      port "http" {}
    }

    service {
      name     = "neap"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/healthz"
        interval = "10s"
        timeout  = "3s"
      }
    }

    task "neap" {
      driver       = "docker"
      kill_timeout = "30s"

      config {
        image = var.image
        ports = ["http"]
        args = concat([
          "run",
          "--nomad", var.nomad_address != "" ? var.nomad_address : "unix://$${NOMAD_SECRETS_DIR}/api.sock",
          "--cluster-name", var.cluster,
          "--listen", ":${NOMAD_PORT_http}",
          "-f", "${NOMAD_TASK_DIR}/pools.yaml",
        ], var.cloud)
      }

      template {
        destination   = "local/pools.yaml"
        data          = "{{ with nomadVar \"nomad/jobs/neap\" }}{{ .pools }}{{ end }}"
        change_mode   = "signal"
        change_signal = "SIGHUP"
      }

      # Sets NOMAD_TOKEN. With no ttl, the identity lasts as long as the allocation.
      identity {
        env = var.nomad_address == ""
      }

      # A token in the variable takes the place of the identity. Nomad before 1.9.6 needs one: see docs/nomad-deploy.md.
      template {
        destination = "secrets/token.env"
        data        = "{{ with nomadVar \"nomad/jobs/neap\" }}{{ with .token.Value }}NOMAD_TOKEN={{ . }}{{ end }}{{ end }}"
        env         = true
      }

      resources {
        cpu    = 500
        memory = 512
      }
    }
  }
}
