package adapter

import (
	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
)

// Pools is where the operator's configuration comes from: custom resources, or files.
type Pools interface {
	// Config returns the present configuration without blocking.
	Config() Config
}

// Config is the operator's configuration at one moment.
type Config struct {
	// Pools are sorted by name. They may be invalid.
	Pools   []*v1alpha1.NodePool
	Classes []cloud.NodeClass
	// Revision grows with every change of a spec.
	Revision uint64
}

// Floors is a source of least pool sizes, such as metric policies.
type Floors interface {
	// Floors returns the present floor of each pool that has one, without blocking.
	Floors() map[string]Floor
}

// Floor is the size that a metric policy asks of a pool.
type Floor struct {
	Nodes int
	// Order is the policy's strategy for picking the node to remove.
	Order string
}
