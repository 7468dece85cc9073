package nomad

import (
	"context"
	"fmt"
	"maps"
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

func (c *Cluster) listNotes(ctx context.Context) error {
	c.mu.Lock()
	noted := c.noted
	c.mu.Unlock()
	listed, err := c.vars.list(ctx, notesFolder)
	// A token that may not list Variables cannot have written any, and is good enough for a plan.
	if err != nil && status(err) != http.StatusForbidden {
		return err
	}
	notes := map[note]bool{}
	for path := range listed {
		kind, id, _ := strings.Cut(strings.TrimPrefix(path, notesFolder), "/")
		notes[note{noteKind(kind), id}] = true
	}
	c.change(func() {
		if c.noted == noted && !maps.Equal(c.notes, notes) {
			c.notes = notes
			for _, client := range c.clients {
				client.node = nil
			}
		}
	})
	return nil
}

// notedAt returns when the note was made, or the zero time if there is none.
func (c *Cluster) notedAt(ctx context.Context, n note) (time.Time, error) {
	stored, err := c.vars.read(ctx, n.path())
	if stored == nil {
		return time.Time{}, err
	}
	return time.Unix(0, stored.CreateTime), nil
}

func (c *Cluster) setNote(ctx context.Context, n note, on bool) (err error) {
	if path := c.vars.root + n.path(); on {
		_, _, err = c.vars.api.Create(&api.Variable{Path: path, Items: api.VariableItems{formatItem: format}}, write(ctx))
	} else {
		_, err = c.vars.api.Delete(path, write(ctx))
	}
	if err != nil {
		return fmt.Errorf("write the variable %s: %w", c.vars.root+n.path(), err)
	}
	c.change(func() {
		c.noted++
		delete(c.notes, n)
		if on {
			c.notes[n] = true
		}
		if client := c.clients[n.id]; client != nil {
			client.node = nil
		}
	})
	return nil
}

// sweepNotes deletes the notes on clients that Nomad has forgotten.
func (c *Cluster) sweepNotes(ctx context.Context) error {
	var obsolete []note
	c.mu.Lock()
	for n := range c.notes {
		if c.clients[n.id] == nil {
			obsolete = append(obsolete, n)
		}
	}
	c.mu.Unlock()
	return each(ctx, obsolete, func(ctx context.Context, n note) error { return c.setNote(ctx, n, false) })
}
