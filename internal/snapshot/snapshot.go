// Package snapshot stores a model.Snapshot as JSON, so that a decision can be replayed.
//
// The model has no place for a Secret, an environment variable, a command line, an image or an
// annotation, so a snapshot holds none. It does hold names and labels.
package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

const (
	// Format is the version of the stored form that this release writes.
	Format = 1
	// MaxBytes is the size past which a snapshot is refused.
	MaxBytes = 1 << 30

	apiVersion = "neap.dev/v1alpha1"
	kind       = "Snapshot"
)

type envelope struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Format     int    `json:"format"`
}

type document struct {
	envelope
	Snapshot *model.Snapshot `json:"snapshot"`
	Shapes   []sharedShape   `json:"shapes"`
}

// sharedShape stores a shape once, with all that point to it.
type sharedShape struct {
	Shape *model.Shape `json:"shape"`
	Pods  []string     `json:"pods,omitempty"`
	// Daemons are indexes into the snapshot's daemons.
	Daemons []int `json:"daemons,omitempty"`
}

// Write stores a snapshot.
func Write(w io.Writer, s *model.Snapshot) error {
	doc := document{envelope: envelope{APIVersion: apiVersion, Kind: kind, Format: Format}, Snapshot: s, Shapes: []sharedShape{}}
	index := map[*model.Shape]int{}
	for _, pod := range s.AllPods() {
		i, known := index[pod.Shape]
		if !known {
			i = len(doc.Shapes)
			index[pod.Shape] = i
			doc.Shapes = append(doc.Shapes, sharedShape{Shape: pod.Shape})
		}
		doc.Shapes[i].Pods = append(doc.Shapes[i].Pods, pod.Name)
	}
	for d, shape := range s.Daemons {
		if i, known := index[shape]; known {
			doc.Shapes[i].Daemons = append(doc.Shapes[i].Daemons, d)
		}
	}
	return json.NewEncoder(w).Encode(doc)
}

// opening holds in whatever order a tool has put the keys.
var opening = regexp.MustCompile(`^\s*\{(\s*"(apiVersion|format)"\s*:[^,{]*,)*\s*("kind"\s*:\s*"Snapshot"|"snapshot"\s*:\s*\{|"shapes"\s*:\s*\[)`)

// Starts reports whether a file that starts with these bytes is a snapshot.
func Starts(head []byte) bool { return opening.Match(head) }

// Read reads what Write stored.
func Read(r io.Reader) (*model.Snapshot, error) {
	limited := &io.LimitedReader{R: r, N: MaxBytes}
	decoder := json.NewDecoder(limited)
	// To pass over a field could replay another decision than the one that was made.
	decoder.DisallowUnknownFields()
	var stored storedDocument
	err := decoder.Decode(&stored)
	doc := stored.migrate()
	switch {
	case limited.N == 0:
		return nil, fmt.Errorf("the snapshot is larger than the limit of %d GiB", MaxBytes>>30)
	case doc.Format > Format || err == nil && doc.Format != Format:
		return nil, fmt.Errorf("format: the snapshot is in format %d, and this release reads format %d", doc.Format, Format)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("the snapshot was cut short")
	case err != nil:
		return nil, err
	case doc.APIVersion != apiVersion || doc.Kind != kind || doc.Snapshot == nil:
		return nil, fmt.Errorf("it is not a %s of %s", kind, apiVersion)
	case decoder.More():
		return nil, errors.New("something follows the snapshot; it must be alone in its file")
	}
	if err := check(doc.Snapshot); err != nil {
		return nil, err
	}
	if err := link(&doc); err != nil {
		return nil, err
	}
	return doc.Snapshot, nil
}

// link gives each pod its shape.
func link(doc *document) error {
	s := doc.Snapshot
	shapes := map[string]*model.Shape{}
	for _, shared := range doc.Shapes {
		for _, name := range shared.Pods {
			shapes[name] = shared.Shape
		}
		for _, d := range shared.Daemons {
			if d < 0 || d >= len(s.Daemons) || shared.Shape == nil {
				return fmt.Errorf("shapes: there is no daemon %d", d)
			}
			s.Daemons[d] = shared.Shape
		}
	}
	for _, pod := range s.AllPods() {
		if pod == nil {
			return errors.New("snapshot: a list of pods holds a null")
		}
		pod.Shape = shapes[pod.Name]
		if pod.Shape == nil {
			return fmt.Errorf("shapes: pod %q has no shape, or is listed twice", pod.Name)
		}
		delete(shapes, pod.Name)
	}
	return nil
}

// check refuses what the planner takes for granted and an edit by hand may have broken.
func check(s *model.Snapshot) error {
	if slices.Contains(s.Nodes, nil) || slices.Contains(s.Daemons, nil) ||
		slices.Contains(s.Pools, nil) || slices.Contains(s.Groups, nil) || slices.Contains(s.Offerings, nil) {
		return errors.New("snapshot: a list holds a null")
	}
	pools := map[string]bool{}
	groups := map[string]bool{"": true}
	nodes := map[string]bool{}
	for _, pool := range s.Pools {
		pools[pool.Name] = true
	}
	for i, group := range s.Groups {
		groups[group.Name] = true
		if !pools[group.Pool] {
			return fmt.Errorf("snapshot.groups[%d]: there is no pool %q", i, group.Pool)
		}
	}
	for i, offering := range s.Offerings {
		if !pools[offering.Pool] || !groups[offering.Group] {
			return fmt.Errorf("snapshot.offerings[%d]: its pool or its group is not in the snapshot", i)
		}
	}
	for i, node := range s.Nodes {
		if nodes[node.Name] {
			return fmt.Errorf("snapshot.nodes[%d]: the name %q is taken", i, node.Name)
		}
		nodes[node.Name] = true
	}
	return nil
}

// storedDocument is a document as any release of format 1 wrote it.
type storedDocument struct {
	document
	Snapshot *struct {
		model.Snapshot
		History struct {
			model.History
			// These say when workloads were last moved, on which no plan depends.
			Moved      map[string]time.Time `json:"moved"`
			MovedAgain map[string]time.Time `json:"movedAgain"`
		} `json:"history"`
	} `json:"snapshot"`
}

func (d *storedDocument) migrate() document {
	if d.Snapshot != nil {
		d.document.Snapshot = &d.Snapshot.Snapshot
		d.document.Snapshot.History = d.Snapshot.History.History
	}
	return d.document
}
