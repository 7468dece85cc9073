package cli

import (
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/manifest"
)

// poolFiles is the configuration that `neap run -f` names. It is an adapter.Pools.
type poolFiles struct {
	paths  []string
	groups []*v1alpha1.NodeGroup
	config atomic.Pointer[adapter.Config]
}

// readPools refuses files that would have no effect: the cluster's pools would quietly take their place.
func readPools(paths []string, stdin io.Reader) (*manifest.Input, error) {
	input, err := manifest.Read(paths, stdin)
	if err == nil && len(paths) > 0 && len(input.Pools)+len(input.Classes)+len(input.Groups) == 0 {
		err = errors.New("-f holds no pool, node class or group of neap.dev; neap import converts another autoscaler's")
	}
	return input, err
}

func readPoolFiles(paths []string, stdin io.Reader) (*poolFiles, error) {
	input, err := readPools(paths, stdin)
	if err != nil {
		return nil, err
	}
	f := &poolFiles{paths: paths, groups: input.Groups}
	f.store(input, 1)
	return f, nil
}

func (f *poolFiles) store(input *manifest.Input, revision uint64) {
	slices.SortFunc(input.Pools, func(a, b *v1alpha1.NodePool) int { return strings.Compare(a.Name, b.Name) })
	f.config.Store(&adapter.Config{Pools: input.Pools, Classes: input.Classes, Revision: revision})
}

// Config implements adapter.Pools.
func (f *poolFiles) Config() adapter.Config { return *f.config.Load() }

// reload reads the files again. After an error the configuration is as it was.
func (f *poolFiles) reload() error {
	if slices.Contains(f.paths, "-") {
		return errors.New("standard input cannot be read again")
	}
	input, err := readPools(f.paths, nil)
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(input.Groups, f.groups) {
		return errors.New("a change of NodeGroups needs a restart")
	}
	f.store(input, f.Config().Revision+1)
	return nil
}
