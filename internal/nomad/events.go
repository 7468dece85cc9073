package nomad

import (
	"encoding/json"
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/nomad/api"
)

// streamPath is read without the library's help, which decodes events into untyped maps.
const streamPath = "/v1/event/stream?topic=Node&topic=Allocation&topic=Job&topic=Evaluation&topic=Deployment"

// eventBatch is one line of the stream. A heartbeat has no index.
type eventBatch struct {
	Index  uint64
	Events []event
}

// event has a whole node, or an allocation without its job. Of other objects it has only what tells whether to read their job again.
type event struct {
	Type    string
	Payload struct {
		Node       *api.Node
		Allocation *api.Allocation
		Job        *struct{ Namespace, ID, Type string }
		// Deleted says that the job has been purged.
		Deleted    bool
		Evaluation *struct {
			Namespace, JobID  string
			QueuedAllocations map[string]int
		}
		Deployment *struct{ Namespace, JobID, Status string }
	}
}

// news is what events have told, with only the latest of each object. So it never outgrows the cluster.
type news struct {
	// nodes and allocs are by id. A node is nil if it has been deregistered.
	nodes  map[string]*api.Node
	allocs map[string]*api.Allocation
	// jobs has true for those that must be read again, and false for those that need be only if they wait.
	jobs        map[jobKey]bool
	deployments map[deploymentNews]bool
	// purged jobs may have taken their allocations with them, of which no event tells.
	purged map[jobKey]bool
}

// deploymentNews has a status as a rollout does.
type deploymentNews struct {
	job    jobKey
	status string
}

func newNews() news {
	return news{
		nodes: map[string]*api.Node{}, allocs: map[string]*api.Allocation{},
		jobs: map[jobKey]bool{}, deployments: map[deploymentNews]bool{}, purged: map[jobKey]bool{},
	}
}

func (n news) add(e event) {
	mention := func(key jobKey, must bool) { n.jobs[key] = n.jobs[key] || must }
	switch p := e.Payload; {
	case p.Node != nil && e.Type == "NodeDeregistration":
		n.nodes[p.Node.ID] = nil
	case p.Node != nil:
		n.nodes[p.Node.ID] = p.Node
	case p.Allocation != nil:
		n.allocs[p.Allocation.ID] = p.Allocation
		mention(jobKey{p.Allocation.Namespace, p.Allocation.JobID}, false)
	case p.Job != nil:
		mention(jobKey{p.Job.Namespace, p.Job.ID}, rollsOut(p.Job.Type))
		if p.Deleted {
			n.purged[jobKey{p.Job.Namespace, p.Job.ID}] = true
		}
	case p.Evaluation != nil:
		queued := 0
		for _, count := range p.Evaluation.QueuedAllocations {
			queued += count
		}
		mention(jobKey{p.Evaluation.Namespace, p.Evaluation.JobID}, queued > 0)
	case p.Deployment != nil:
		n.deployments[deploymentNews{jobKey{p.Deployment.Namespace, p.Deployment.JobID}, unlessEnded(p.Deployment.Status)}] = true
	}
}

// inbox takes events as fast as they come, because Nomad drops a subscriber that falls a hundred batches behind.
type inbox struct {
	// arrived is signalled when there is news.
	arrived chan struct{}

	mu   sync.Mutex
	news news
	// index is that of the latest event.
	index uint64
}

func newInbox() *inbox { return &inbox{arrived: make(chan struct{}, 1), news: newNews()} }

// fill reads a stream until it fails.
func (in *inbox) fill(stream io.Reader) error {
	for decoder := json.NewDecoder(stream); ; {
		var batch eventBatch
		if err := decoder.Decode(&batch); err != nil {
			return fmt.Errorf("event stream: %w", err)
		}
		if len(batch.Events) > 0 {
			in.put(batch)
		}
	}
}

func (in *inbox) put(batch eventBatch) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.index = batch.Index
	for _, e := range batch.Events {
		in.news.add(e)
	}
	signal(in.arrived)
}

func (in *inbox) take() news {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.news
	in.news = newNews()
	return taken
}

func (in *inbox) heard() uint64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.index
}

// signal takes a channel with room for one.
func signal(to chan struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
