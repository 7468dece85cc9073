package nomad

import (
	"slices"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/nodepool"
)

// owner is a pool, with what tells its clients.
type owner struct {
	name string
	by   nodepool.Identifier
}

func ownersOf(pools []*v1alpha1.NodePool) []owner {
	owners := make([]owner, len(pools))
	for i, pool := range pools {
		spec := orElse(pool.Spec.Nomad, v1alpha1.NomadPool{})
		parts := slices.DeleteFunc([]nodepool.Identifier{
			nodepool.ByClass(spec.Class), nodepool.ByDatacenter(spec.Datacenter), nodepool.ByNodePool(spec.NodePool),
		}, func(part nodepool.Identifier) bool { return part.Value() == "" })
		owners[i] = owner{pool.Name, nodepool.And(parts...)}
		if spec.Match == "Any" {
			owners[i].by = nodepool.Or(parts...)
		}
	}
	return owners
}
