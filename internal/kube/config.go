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

// configuration is the cluster's NodePools and node classes, overlaid with those from files.
type configuration struct {
	client *poolClient
	// files may be nil.
	files adapter.Pools
	// signal is called at each new revision.
	signal func()

	mu    sync.Mutex
	pools map[types.NamespacedName]*v1alpha1.NodePool
	// classes are filed under their kind, as if that were a namespace.
	classes map[types.NamespacedName]cloud.NodeClass
	// revision does not grow with a pool's status, or each report would look like a new configuration.
	revision uint64
}

func newConfiguration(client *poolClient, files adapter.Pools, signal func()) *configuration {
	return &configuration{
		client:  client,
		files:   files,
		signal:  signal,
		pools:   map[types.NamespacedName]*v1alpha1.NodePool{},
		classes: map[types.NamespacedName]cloud.NodeClass{},
	}
}

func (c *configuration) setPool(key types.NamespacedName, pool *v1alpha1.NodePool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.pools[key]
	delete(c.pools, key)
	if pool != nil {
		pool.ManagedFields = nil
		c.pools[key] = pool
	}
	if last == nil || pool == nil || last.UID != pool.UID || last.Generation != pool.Generation {
		c.revision++
		c.signal()
	}
}

func (c *configuration) classSetter(kind string) func(types.NamespacedName, *unstructured.Unstructured) {
	return func(key types.NamespacedName, object *unstructured.Unstructured) {
		c.mu.Lock()
		defer c.mu.Unlock()
		key.Namespace = kind
		delete(c.classes, key)
		if object != nil {
			class := cloud.NodeClass{Kind: kind, Name: key.Name}
			if spec, ok := object.Object["spec"]; ok {
				class.Spec, _ = json.Marshal(spec) // It was decoded from JSON.
			}
			c.classes[key] = class
		}
		c.revision++
		c.signal()
	}
}

// Config implements adapter.Pools.
func (c *configuration) Config() adapter.Config {
	files := c.fromFiles()
	c.mu.Lock()
	defer c.mu.Unlock()
	config := adapter.Config{Pools: files.Pools, Classes: slices.Clone(files.Classes), Revision: files.Revision + c.revision}
	if len(files.Pools) == 0 {
		config.Pools = inOrder(c.pools)
	}
	for _, class := range inOrder(c.classes) {
		if !slices.ContainsFunc(files.Classes, func(f cloud.NodeClass) bool { return f.Kind == class.Kind && f.Name == class.Name }) {
			config.Classes = append(config.Classes, class)
		}
	}
	return config
}

func (c *configuration) fromFiles() adapter.Config {
	if c.files == nil {
		return adapter.Config{}
	}
	return c.files.Config()
}

// poolUID is empty for a pool that the cluster does not have.
func (c *configuration) poolUID(name string) types.UID {
	c.mu.Lock()
	defer c.mu.Unlock()
	if pool := c.pools[types.NamespacedName{Name: name}]; pool != nil {
		return pool.UID
	}
	return ""
}

// Report implements adapter.Publisher. A pool from a file has nowhere to keep a status.
func (c *configuration) Report(ctx context.Context, pool string, status v1alpha1.NodePoolStatus) error {
	if len(c.fromFiles().Pools) > 0 {
		return nil
	}
	value, err := json.Marshal(status)
	if err != nil {
		return err
	}
	// A merge would keep the totals of resources that the pool no longer has.
	patch := fmt.Appendf(nil, `[{"op": "add", "path": "/status", "value": %s}]`, value)
	_, err = c.client.Patch(ctx, pool, types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	return gone(err)
}
