package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/adapter"
)

// configuration is the cluster's NodePools and node classes. A class is filed under its kind as
// if that were a namespace.
type configuration struct {
	mu       sync.Mutex
	pools    map[types.NamespacedName]*v1alpha1.NodePool
	classes  map[types.NamespacedName]cloud.NodeClass
	revision uint64
}

func (c *Cluster) setPool(key types.NamespacedName, pool *v1alpha1.NodePool) {
	c.config.mu.Lock()
	defer c.config.mu.Unlock()
	last := c.config.pools[key]
	delete(c.config.pools, key)
	if pool != nil {
		pool.ManagedFields = nil
		c.config.pools[key] = pool
	}
	if last == nil || pool == nil || last.UID != pool.UID || last.Generation != pool.Generation {
		c.config.revision++
		c.signal()
	}
}

func (c *Cluster) classSetter(kind string) func(types.NamespacedName, *unstructured.Unstructured) {
	return func(key types.NamespacedName, object *unstructured.Unstructured) {
		c.config.mu.Lock()
		defer c.config.mu.Unlock()
		key.Namespace = kind
		delete(c.config.classes, key)
		if object != nil {
			class := cloud.NodeClass{Kind: kind, Name: key.Name}
			if spec, ok := object.Object["spec"]; ok {
				class.Spec, _ = json.Marshal(spec) // It was decoded from JSON.
			}
			c.config.classes[key] = class
		}
		c.config.revision++
		c.signal()
	}
}

// Config implements adapter.Pools.
func (c *Cluster) Config() adapter.Config {
	files := c.files()
	c.config.mu.Lock()
	defer c.config.mu.Unlock()
	config := adapter.Config{Pools: files.Pools, Classes: slices.Clone(files.Classes), Revision: files.Revision + c.config.revision}
	if len(files.Pools) == 0 {
		config.Pools = inOrder(c.config.pools)
	}
	for _, class := range inOrder(c.config.classes) {
		if !slices.ContainsFunc(files.Classes, func(f cloud.NodeClass) bool { return f.Kind == class.Kind && f.Name == class.Name }) {
			config.Classes = append(config.Classes, class)
		}
	}
	return config
}

func (c *Cluster) files() adapter.Config {
	if c.options.Files == nil {
		return adapter.Config{}
	}
	return c.options.Files.Config()
}

// Report implements adapter.Publisher. A pool from a file has nowhere to keep a status.
func (c *Cluster) Report(ctx context.Context, pool string, status v1alpha1.NodePoolStatus) error {
	if len(c.files().Pools) > 0 {
		return nil
	}
	value, err := json.Marshal(status)
	if err != nil {
		return err
	}
	// A merge would keep the totals of resources that the pool no longer has.
	patch := fmt.Appendf(nil, `[{"op": "add", "path": "/status", "value": %s}]`, value)
	_, err = c.pools.Patch(ctx, pool, types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	return gone(err)
}
