# The least that `neap run` needs:
#
#   nomad acl policy apply neap policy.hcl
#   nomad acl token create -name neap -policy neap

# Read clients; make them ineligible, drain them and purge them. `neap retire` sets their meta.
node {
  policy = "write"
}

# See all work and its deployments, and stop single allocations to move them. A client whose
# allocations were hidden would look empty, so Neap refuses to start without the wildcard.
namespace "*" {
  capabilities = ["list-jobs", "read-job", "alloc-lifecycle"]
}

# Claims and the leader's lease, in the namespace of NOMAD_NAMESPACE. A named rule
# replaces the wildcard, so it repeats those capabilities. Whoever may write variables in this
# namespace can forge Neap's state, so in a shared cluster give Neap a namespace of its own.
namespace "default" {
  capabilities = ["list-jobs", "read-job", "alloc-lifecycle"]

  variables {
    path "neap/*" {
      capabilities = ["list", "read", "write", "destroy"]
    }
  }
}
