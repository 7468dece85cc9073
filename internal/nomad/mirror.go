package nomad

import (
	"cmp"
	"log/slog"
	"sync"
	"time"

	"github.com/neap/neap/internal/engine/adapter"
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

	mu        sync.Mutex
	clients   map[string]*client
	jobs      map[jobKey]*demand
	shapes    *shapes
	volumes   volumes
	scheduler scheduler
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
	// dialectRevision counts the changes to templates and to plugins.
	dialectRevision uint64
	outdated        outdated
	// poolsRevision is that of the pools from which the view was built.
	poolsRevision uint64
}

// outdated is what the next view must work out again, beside the clients whose node is nil.
type outdated struct {
	any       bool
	templates bool
	region    bool
	// volumes says that they are to be listed without delay.
	volumes bool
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
		shapes:    newShapes(),
		rollouts:  rollouts{},
		notes:     map[note]bool{},
		names:     map[string]string{},
		contested: map[string]bool{},
		templates: templates{},
		outdated:  outdated{any: true, region: true, pins: map[jobKey]bool{}},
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
	signal(m.changed)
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
	used := map[version]bool{}
	for _, client := range m.clients {
		for _, a := range client.allocs {
			used[a.version] = true
		}
	}
	for _, d := range m.jobs {
		used[versionOfJob(d.spec)] = true
	}
	m.shapes.keepOnly(used)
}
