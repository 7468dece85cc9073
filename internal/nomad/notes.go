package nomad

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

// note is a fact about a client that must outlast this process. A client's record has no room
// for it, so it is an empty Variable whose path says it all, and one listing reads every note.
type note struct {
	kind noteKind
	id   string
}

type noteKind string

const (
	// closed says that Neap made the client ineligible.
	closed noteKind = "closed"
	// closedTwice says that Neap closed a client that someone else had made ineligible.
	closedTwice noteKind = "closed-twice"
	// gone says that the client's machine no longer exists.
	gone noteKind = "gone"
	// retired stands in for metaRetire on a client that was out of reach.
	retired noteKind = "retired"
)

const notesFolder = "nodes/"

func (n note) path() string { return notesFolder + string(n.kind) + "/" + n.id }

// notes reads and writes notes, and keeps the mirror's copy of them in step.
type notes struct {
	vars   variables
	mirror *mirror
}

func (s *notes) list(ctx context.Context) error {
	version := s.mirror.notesVersion()
	paths, err := s.vars.list(ctx, notesFolder)
	// A token that may not list Variables cannot have written any, and is good enough for a plan.
	if err != nil && status(err) != http.StatusForbidden {
		return err
	}
	listed := map[note]bool{}
	for path := range paths {
		kind, id, _ := strings.Cut(strings.TrimPrefix(path, notesFolder), "/")
		listed[note{noteKind(kind), id}] = true
	}
	s.mirror.replaceNotes(listed, version)
	return nil
}

// madeAt returns when the note was made, or the zero time if there is none.
func (s *notes) madeAt(ctx context.Context, n note) (time.Time, error) {
	stored, err := s.vars.read(ctx, n.path())
	if stored == nil {
		return time.Time{}, err
	}
	return time.Unix(0, stored.CreateTime), nil
}

// add may be repeated. The note keeps the time at which it was first made.
func (s *notes) add(ctx context.Context, n note) error {
	path := s.vars.root + n.path()
	_, _, err := s.vars.api.Create(&api.Variable{Path: path, Items: api.VariableItems{formatItem: format}}, write(ctx))
	if err != nil {
		return fmt.Errorf("write the variable %s: %w", path, err)
	}
	s.mirror.putNote(n, true)
	return nil
}

// remove takes a note that does not exist for no error.
func (s *notes) remove(ctx context.Context, n note) error {
	path := s.vars.root + n.path()
	if _, err := s.vars.api.Delete(path, write(ctx)); err != nil {
		return fmt.Errorf("write the variable %s: %w", path, err)
	}
	s.mirror.putNote(n, false)
	return nil
}

// sweep deletes the notes on clients that Nomad has forgotten.
func (s *notes) sweep(ctx context.Context) error {
	return each(ctx, s.mirror.orphanedNotes(), s.remove)
}
