# The least that `neap run` needs:
#
#   nomad acl policy apply -namespace default -job neap neap policy.hcl

# Read clients; make them ineligible, drain them and purge them. `neap retire` sets their meta.
node {
  policy = "write"
}

# See whether the scheduler packs or spreads, in the cluster and in each node pool.
operator {
  policy = "read"
}

node_pool "*" {
  policy = "read"
}

# See all work, its deployments and its volumes, and stop single allocations to move them. A client
# whose allocations were hidden would look empty, so Neap refuses to start without the wildcard.
# The policy "read" covers no Variables, logs or files. It stands here for host-volume-read, a name
# that Nomad refuses before 1.10.
namespace "*" {
  policy       = "read"
  capabilities = ["alloc-lifecycle"]
}

# Claims and the leader's lease, in the namespace of NOMAD_NAMESPACE. A named rule
# replaces the wildcard, so it repeats those capabilities. Whoever may write variables in this
# namespace can forge Neap's state, so in a shared cluster give Neap a namespace of its own.
namespace "default" {
  policy       = "read"
  capabilities = ["alloc-lifecycle"]

  variables {
    path "neap/*" {
      capabilities = ["list", "read", "write", "destroy"]
    }
  }
}
