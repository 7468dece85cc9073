// Package nodepool says which Nomad clients belong to a pool.
//
// Matching is exact and case-sensitive, and agrees with Nomad Autoscaler's pool identifiers.
package nodepool

import (
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// Identifier picks the clients of one pool.
type Identifier interface {
	// IsPoolMember reports whether the client belongs to the pool.
	IsPoolMember(*api.NodeListStub) bool
	// Key is what the clients are picked by: "node_class", "datacenter", "node_pool" or "combined_identifier".
	Key() string
	// Value is what they must have, such as "gpu" or "node_class:gpu and datacenter:dc1".
	Value() string
}

// FromConfig combines the keys node_class, datacenter and node_pool with And, and ignores all
// others. A key counts even if its value is empty. It is an error to give none.
func FromConfig(config map[string]string) (Identifier, error) {
	var parts []Identifier
	for _, by := range []func(string) Identifier{ByClass, ByDatacenter, ByNodePool} {
		if value, ok := config[by("").Key()]; ok {
			parts = append(parts, by(value))
		}
	}
	switch len(parts) {
	case 0:
		return nil, errors.New("node pool identification method required")
	case 1:
		return parts[0], nil
	default:
		return And(parts...), nil
	}
}

// ByClass picks clients by node class. A client with no class has the class
// "autoscaler-default-pool", so the empty string picks none.
func ByClass(class string) Identifier { return byClass(class) }

// ByDatacenter picks clients by datacenter.
func ByDatacenter(datacenter string) Identifier { return byDatacenter(datacenter) }

// ByNodePool picks clients by Nomad node pool. The name "all" is not special.
func ByNodePool(pool string) Identifier { return byNodePool(pool) }

// And picks the clients that every identifier picks. With no identifiers it picks none.
func And(identifiers ...Identifier) Identifier {
	return combined{parts: slices.Clone(identifiers), all: true}
}

// Or picks the clients that any identifier picks. With no identifiers it picks none.
func Or(identifiers ...Identifier) Identifier { return combined{parts: slices.Clone(identifiers)} }

type byClass string

func (c byClass) Key() string   { return "node_class" }
func (c byClass) Value() string { return string(c) }

func (c byClass) IsPoolMember(node *api.NodeListStub) bool {
	if node == nil {
		return false
	}
	if node.NodeClass == "" {
		return c == "autoscaler-default-pool"
	}
	return node.NodeClass == string(c)
}

type byDatacenter string

func (d byDatacenter) Key() string   { return "datacenter" }
func (d byDatacenter) Value() string { return string(d) }

func (d byDatacenter) IsPoolMember(node *api.NodeListStub) bool {
	return node != nil && node.Datacenter == string(d)
}

type byNodePool string

func (p byNodePool) Key() string   { return "node_pool" }
func (p byNodePool) Value() string { return string(p) }

func (p byNodePool) IsPoolMember(node *api.NodeListStub) bool {
	return node != nil && node.NodePool == string(p)
}

type combined struct {
	parts []Identifier
	all   bool
}

func (c combined) Key() string { return "combined_identifier" }

func (c combined) Value() string {
	pairs := make([]string, len(c.parts))
	for i, part := range c.parts {
		pairs[i] = part.Key() + ":" + part.Value()
	}
	if c.all {
		return strings.Join(pairs, " and ")
	}
	return strings.Join(pairs, " or ")
}

func (c combined) IsPoolMember(node *api.NodeListStub) bool {
	matches := 0
	for _, part := range c.parts {
		if part.IsPoolMember(node) {
			matches++
		}
	}
	return matches > 0 && (!c.all || matches == len(c.parts))
}
