# What a token needs for Neap's dashboard, `neap why --server` and `neap snapshot --server`, other than on loopback:
#
#   nomad acl policy apply neap-viewer viewer.hcl
#   nomad acl token create -name neap-viewer -policy neap-viewer -ttl 1h

node {
  policy = "read"
}

namespace "*" {
  capabilities = ["read-job"]
}
