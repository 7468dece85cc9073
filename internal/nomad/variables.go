package nomad

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/engine/adapter"
)

// Each Variable holds one JSON document, and the version of this layout.
const (
	formatItem = "format"
	dataItem   = "data"
	format     = "1"
	// maxData leaves room for the items' names in the 64 KiB that Nomad allows a Variable.
	maxData = 64<<10 - 64
)

var plainElement = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,56}$`)

// pathElement spells a name so that two of them fit in a Variable's path, which has at most 128
// characters of a small alphabet.
func pathElement(name string) string {
	if plainElement.MatchString(name) {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("~%x", sum[:16])
}

// variables are Nomad's Variables under one root.
type variables struct {
	api  *api.Variables
	root string
}

// variablesOf returns those of the cluster of that name.
func variablesOf(server *api.Client, cluster string) variables {
	return variables{api: server.Variables(), root: "neap/" + pathElement(cmp.Or(cluster, "default")) + "/"}
}

// list returns the version of each Variable in the folder, by its path under the root.
func (v variables) list(ctx context.Context, folder string) (map[string]uint64, error) {
	listed, _, err := v.api.PrefixList(v.root+folder, query(ctx, ""))
	if err != nil {
		return nil, fmt.Errorf("list the variables in %s: %w", v.root+folder, err)
	}
	versions := make(map[string]uint64, len(listed))
	for _, variable := range listed {
		versions[strings.TrimPrefix(variable.Path, v.root)] = variable.ModifyIndex
	}
	return versions, nil
}

// read returns nil if there is no such Variable.
func (v variables) read(ctx context.Context, path string) (*api.Variable, error) {
	variable, _, err := v.api.Peek(v.root+path, query(ctx, ""))
	if err != nil {
		return nil, fmt.Errorf("read the variable %s: %w", v.root+path, err)
	}
	if variable != nil && variable.Items[formatItem] != format {
		return nil, fmt.Errorf("the variable %s has format %q, and this release reads %s", variable.Path, variable.Items[formatItem], format)
	}
	return variable, nil
}

// put replaces that version of a Variable or, given 0, creates it. It returns the new version.
func (v variables) put(ctx context.Context, path string, version uint64, data []byte) (uint64, error) {
	if len(data) > maxData {
		return 0, fmt.Errorf("%s has %d bytes, and a Nomad variable holds %d", path, len(data), maxData)
	}
	variable := &api.Variable{Path: v.root + path, ModifyIndex: version, Items: api.VariableItems{formatItem: format, dataItem: string(data)}}
	stored, _, err := v.api.CheckedUpdate(variable, write(ctx))
	if _, conflict := errors.AsType[api.ErrCASConflict](err); conflict {
		return 0, adapter.ErrConflict
	}
	if err != nil {
		return 0, fmt.Errorf("write the variable %s: %w", variable.Path, err)
	}
	return stored.ModifyIndex, nil
}

// remove deletes that version of a Variable. One that is gone already is no error.
func (v variables) remove(ctx context.Context, path string, version uint64) error {
	_, err := v.api.CheckedDelete(v.root+path, version, write(ctx))
	if conflict, ok := errors.AsType[api.ErrCASConflict](err); ok {
		if conflict.Conflict == nil || conflict.Conflict.ModifyIndex == 0 {
			return nil
		}
		return adapter.ErrConflict
	}
	if err != nil {
		return fmt.Errorf("delete the variable %s: %w", v.root+path, err)
	}
	return nil
}
