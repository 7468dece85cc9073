package groupcloud

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"

	"github.com/neap/neap/cloud"
)

// shrinking is a cloud of one group, of which one reading lacks the member "leaver".
type shrinking struct {
	Group
	// leaver is what a look at that machine gives.
	leaver error
	// lacking is that reading's number, and readings counts them.
	lacking, readings int
	// ghost puts a member that has just gone in the leaver's place, so that the reading looks whole.
	ghost   bool
	deleted []string
}

func (s *shrinking) List(context.Context) ([]Group, error) { return []Group{s}, nil }
func (s *shrinking) Look(context.Context, string) error    { return s.leaver }
func (s *shrinking) State() State                          { return State{Group: cloud.Group{Name: "workers", Target: 2}} }

func (s *shrinking) Members(context.Context) ([]Member, error) {
	members := []Member{{Instance: cloud.Instance{ID: "stayer", State: cloud.Running}}}
	s.readings++
	if s.readings != s.lacking {
		members = append(members, Member{Instance: cloud.Instance{ID: "leaver", State: cloud.Running}})
	} else if s.ghost {
		members = append(members, Member{Instance: cloud.Instance{ID: "ghost", State: cloud.Running}})
	}
	return members, nil
}

func (s *shrinking) Delete(_ context.Context, members []Member) error {
	for _, m := range members {
		s.deleted = append(s.deleted, m.ID)
	}
	return nil
}

func TestAMachineThatLeavesItsGroupDuringATerminationIsGoneOnlyIfTheCloudSaysSo(t *testing.T) {
	for name, c := range map[string]struct {
		look error
		gone bool
	}{
		"its deletion has ended": {look: cloud.ErrNotFound, gone: true},
		"it runs on by itself":   {},
		"it cannot be read":      {look: errors.New("the zone is down")},
	} {
		t.Run(name, func(t *testing.T) {
			s := &shrinking{leaver: c.look, lacking: 2}
			failures, err := New(s, slog.New(slog.DiscardHandler)).terminateAll(t.Context(), []string{"leaver", "stayer"})
			if err != nil {
				t.Fatal(err)
			}
			if got := failures["leaver"]; got == nil || errors.Is(got, cloud.ErrNotFound) != c.gone {
				t.Errorf("the machine that left gave %v, want an error for which gone is %v", got, c.gone)
			}
			if failures["stayer"] != nil || !slices.Equal(s.deleted, []string{"stayer"}) {
				t.Errorf("the other gave %v and %v were deleted, want it alone deleted", failures["stayer"], s.deleted)
			}
		})
	}
}

func TestAMachineThatOneListingSkipsIsTerminated(t *testing.T) {
	for _, s := range []*shrinking{{lacking: 1}, {lacking: 2}, {lacking: 1, ghost: true}} {
		err := New(s, slog.New(slog.DiscardHandler)).Terminate(t.Context(), "leaver")
		if err != nil || !slices.Equal(s.deleted, []string{"leaver"}) {
			t.Errorf("skipped by reading %d, it gave %v and %v were deleted", s.lacking, err, s.deleted)
		}
	}
}
