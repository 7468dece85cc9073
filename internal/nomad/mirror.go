package nomad

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/model"
)

// mirror is what is known of a region, and the view that follows from it. It makes no request:
// others read Nomad and tell it what they found. It is safe for concurrent use.
type mirror struct {
	pools adapter.Pools
	log   *slog.Logger
	self  self
	// live says that a server stands behind the mirror, which therefore goes stale without listings.
	live    bool
	changed chan struct{}

	mu      sync.Mutex
	clients map[string]*client
	jobs    map[jobKey]*demand
	shapes  shapes
	// rollouts has no zero values.
	rollouts rollouts
	notes    map[note]bool
	// noteWrites counts this process's changes to notes, which a listing that began earlier must not undo.
	noteWrites uint64
	// listed is when the last whole listing ended. Only such a listing clears failure.
	listed  time.Time
	failure error

	// What follows is derived from the above by build.
	view adapter.View
	// names are by client id, and only of clients that exist. A client keeps its name for life.
	names map[string]string
	// contested has the clients of which the log has said that two pools claim them.
	contested map[string]bool
	templates templates
	outdated  outdated
	// poolsRevision is that of the pools from which the view was built.
	poolsRevision uint64
}

// outdated is what the next view must work out again, beside the clients whose node is nil.
type outdated struct {
	any       bool
	templates bool
	// pins has the jobs whose rollout has changed.
	pins map[jobKey]bool
}

func newMirror(options Options) *mirror {
	m := &mirror{
		pools:     options.Pools,
		log:       cmp.Or(options.Log, slog.New(slog.DiscardHandler)),
		self:      thisProcess(),
		changed:   make(chan struct{}, 1),
		clients:   map[string]*client{},
		jobs:      map[jobKey]*demand{},
		shapes:    shapes{},
		rollouts:  rollouts{},
		notes:     map[note]bool{},
		names:     map[string]string{},
		contested: map[string]bool{},
		templates: templates{},
		outdated:  outdated{any: true, pins: map[jobKey]bool{}},
	}
	if m.pools == nil {
		m.pools = FixedPools{}
	}
	return m
}

// change applies a change under the lock, and makes it known.
func (m *mirror) change(apply func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	apply()
	m.outdated.any = true
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// fail makes the view stale until the next whole listing.
func (m *mirror) fail(err error) {
	m.change(func() { m.failure = err })
}

// endListing records that a whole listing has been applied.
func (m *mirror) endListing() {
	m.change(func() {
		m.listed = time.Now()
		m.failure = nil
		m.forgetShapes()
	})
}

func (m *mirror) forgetShapes() {
	used := map[*model.Shape]bool{}
	for _, client := range m.clients {
		for _, pod := range client.base.Pods {
			used[pod.Shape] = true
		}
	}
	maps.DeleteFunc(m.shapes, func(key shapeKey, shape *model.Shape) bool {
		job := m.jobs[key.job]
		return !used[shape] && (job == nil || groupKeyOf(job.spec, key.group) != key.groupKey)
	})
}

// differingClients returns the ids of the clients that a listing shows to be new, changed or gone.
// The digests are those of the listed allocations, by client.
func (m *mirror) differingClients(stubs []*api.NodeListStub, digests map[string]uint64) []string {
	m.mu.Lock()
	unlisted := maps.Clone(m.clients)
	m.mu.Unlock()
	var differing []string
	for _, stub := range stubs {
		known := unlisted[stub.ID]
		if known == nil || known.stub.ModifyIndex != stub.ModifyIndex || known.digest != digests[stub.ID] {
			differing = append(differing, stub.ID)
		}
		delete(unlisted, stub.ID)
	}
	return slices.AppendSeq(differing, maps.Keys(unlisted))
}

// putClient puts the allocations on a client, and keeps the client unless a later read of it has come first.
func (m *mirror) putClient(fresh *client, allocs []*api.Allocation) {
	m.change(func() {
		fresh.host(allocs, m.shapes)
		known := m.clients[fresh.stub.ID]
		if known != nil && known.read > fresh.read {
			return
		}
		m.clients[fresh.stub.ID] = fresh
		if known == nil || known.stub.ModifyIndex != fresh.stub.ModifyIndex {
			m.outdated.templates = true
		}
		if known != nil {
			fresh.inherit(known)
		}
	})
}

// dropClient forgets a client that a read did not find, unless a later read did.
func (m *mirror) dropClient(id string, read uint64) {
	m.change(func() {
		if known := m.clients[id]; known != nil && known.read < read {
			delete(m.clients, id)
			delete(m.names, id)
			delete(m.contested, id)
		}
	})
}

// differingJobs returns the jobs that a listing shows to have come to matter, changed, or ceased to matter.
func (m *mirror) differingJobs(stubs []*api.JobListStub) []jobKey {
	m.mu.Lock()
	unlisted := maps.Clone(m.jobs)
	m.mu.Unlock()
	var differing []jobKey
	for _, stub := range stubs {
		key := jobKey{stub.Namespace, stub.ID}
		queued := queuedOf(stub.JobSummary)
		if stub.Stop || !matters(stub.Type, queued) {
			continue
		}
		known := unlisted[key]
		if known == nil || orElse(known.spec.JobModifyIndex, 0) != stub.JobModifyIndex || !maps.Equal(known.queued, queued) {
			differing = append(differing, key)
		}
		delete(unlisted, key)
	}
	return slices.AppendSeq(differing, maps.Keys(unlisted))
}

// putJob records a job, or with a nil spec that there is none. A job keeps the time since which it has waited.
func (m *mirror) putJob(key jobKey, spec *api.Job, queued map[string]int, latest rollout) {
	m.change(func() {
		m.setRollout(key, latest)
		since := time.Now().UTC()
		if known := m.jobs[key]; known != nil {
			since = known.since
		}
		delete(m.jobs, key)
		if spec != nil && runs(spec) && orElse(spec.Status, "") != "dead" && matters(typeOf(spec), queued) {
			m.jobs[key] = &demand{spec: spec, queued: queued, since: since}
		}
	})
}

// replaceRollouts takes those of all jobs.
func (m *mirror) replaceRollouts(listed rollouts) {
	m.change(func() {
		for key := range m.rollouts {
			m.setRollout(key, listed[key])
		}
		for key, r := range listed {
			m.setRollout(key, r)
		}
	})
}

// setRollout needs the lock held.
func (m *mirror) setRollout(key jobKey, r rollout) {
	if m.rollouts[key] == r {
		return
	}
	m.outdated.pins[key] = true
	if r == (rollout{}) {
		delete(m.rollouts, key)
	} else {
		m.rollouts[key] = r
	}
}

// notesVersion is what to give replaceNotes for a listing that begins now.
func (m *mirror) notesVersion() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.noteWrites
}

// replaceNotes takes a listing of all notes, unless this process has written one since it began.
func (m *mirror) replaceNotes(listed map[note]bool, version uint64) {
	m.change(func() {
		if m.noteWrites != version || maps.Equal(m.notes, listed) {
			return
		}
		m.notes = listed
		for _, client := range m.clients {
			client.node = nil
		}
	})
}

// putNote records that this process has written or deleted a note.
func (m *mirror) putNote(n note, exists bool) {
	m.change(func() {
		m.noteWrites++
		delete(m.notes, n)
		if exists {
			m.notes[n] = true
		}
		if client := m.clients[n.id]; client != nil {
			client.node = nil
		}
	})
}

func (m *mirror) hasNote(n note) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.notes[n]
}

// orphanedNotes are those on clients that Nomad has forgotten.
func (m *mirror) orphanedNotes() []note {
	m.mu.Lock()
	defer m.mu.Unlock()
	var orphans []note
	for n := range m.notes {
		if m.clients[n.id] == nil {
			orphans = append(orphans, n)
		}
	}
	return orphans
}
