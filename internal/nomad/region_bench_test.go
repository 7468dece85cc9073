package nomad

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
)

const (
	largeClients = 5000
	largeJobs    = 3000
	allocsEach   = 30
	// largeAllocs run. A third as many again have ended, and wait to be collected.
	largeAllocs = largeClients * allocsEach
)

// largeRegion stands in for the servers of a large cluster, and counts what is asked of them. Its records
// have every field of the API, filled in for a service with one Docker task.
type largeRegion struct {
	b    *testing.B
	jobs []*api.Job

	mu    sync.Mutex
	index uint64
	// modified has the ModifyIndex of each allocation and node, and generation counts the replacements of each allocation.
	modified, nodeModified []uint64
	generation             []int
	leader, anyServer      traffic
}

type traffic struct{ requests, bytes int }

func newLargeRegion(b *testing.B) *largeRegion {
	r := &largeRegion{
		b: b, index: 1, modified: make([]uint64, largeAllocs), generation: make([]int, largeAllocs), nodeModified: make([]uint64, largeClients),
	}
	for i := range largeJobs {
		job := decode[api.Job](b, jobJSON(`, "Count": 50, "Networks": [{"DynamicPorts": [{"Label": "http"}]}],
			"Services": [{"Name": "web", "PortLabel": "http", "Checks": [{"Type": "http", "Path": "/healthz"}]}]`, `"CPU": 100`))
		job.ID = new(fmt.Sprint("job-", i))
		job.Canonicalize()
		r.jobs = append(r.jobs, job)
	}
	return r
}

// largeID has the length of Nomad's ids, and ends in the number.
func largeID(generation, n int) string {
	return fmt.Sprintf("%08d-0000-0000-0000-%012d", generation, n)
}

func numberIn(id string) int {
	n, _ := strconv.Atoi(id[strings.LastIndex(id, "-")+1:])
	return n
}

func (r *largeRegion) node(n int) *api.Node {
	node := &api.Node{
		ID: largeID(0, n), Name: fmt.Sprint("client-", n), Datacenter: "dc1", Status: "ready", SchedulingEligibility: "eligible",
		ModifyIndex: max(r.nodeModified[n], 1), Attributes: map[string]string{}, Drivers: map[string]*api.DriverInfo{},
		NodeResources: &api.NodeResources{Cpu: api.NodeCpuResources{CpuShares: 40000, TotalCpuCores: 16}},
	}
	for i := range 70 {
		node.Attributes[fmt.Sprint("platform.attribute.number-", i)] = "a-value-of-some-length"
	}
	for _, driver := range []string{"docker", "exec", "raw_exec", "java", "qemu"} {
		node.Drivers[driver] = &api.DriverInfo{Detected: true, Healthy: true, HealthDescription: "Healthy", Attributes: map[string]string{"driver." + driver: "true"}}
	}
	return node
}

// alloc has no job. One with a number from largeAllocs has ended.
func (r *largeRegion) alloc(n int) *api.Allocation {
	job := r.jobs[n%largeJobs]
	a := &api.Allocation{
		ID: largeID(0, n), Namespace: "default", JobID: *job.ID, TaskGroup: "app", Name: fmt.Sprintf("%s.app[%d]", *job.ID, n/largeJobs),
		NodeID: largeID(0, n%largeClients), EvalID: largeID(1, n), DesiredStatus: "stop", ClientStatus: "complete", ModifyIndex: 1,
		Metrics: &api.AllocationMetric{ScoreMetaData: make([]*api.NodeScoreMeta, 5)}, Resources: job.TaskGroups[0].Tasks[0].Resources,
		TaskStates:       map[string]*api.TaskState{"task": {State: "running", Events: []*api.TaskEvent{{}, {}, {}}}},
		DeploymentStatus: &api.AllocDeploymentStatus{Healthy: new(true), Timestamp: time.Unix(0, 0)},
	}
	if n < largeAllocs {
		a.ID = largeID(r.generation[n], n)
		a.DesiredStatus = "run"
		a.ClientStatus = "running"
		a.ModifyIndex = max(r.modified[n], 1)
	}
	return a
}

func (r *largeRegion) allocWithJob(n int) *api.Allocation {
	a := r.alloc(n)
	a.Job = r.jobs[n%largeJobs]
	return a
}

func (r *largeRegion) RoundTrip(request *http.Request) (*http.Response, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"X-Nomad-Lastcontact": {"0"}, "X-Nomad-Index": {fmt.Sprint(r.index)}}}
	body, err := json.Marshal(r.answer(request, response))
	response.Body = io.NopCloser(bytes.NewReader(body))
	response.ContentLength = int64(len(body))
	asked := &r.leader
	if request.URL.Query().Has("stale") {
		asked = &r.anyServer
	}
	asked.requests++
	asked.bytes += len(body)
	return response, err
}

// page lists some of so many entries, as a request asks.
func page[T any](request *http.Request, response *http.Response, all int, entry func(int) T) (entries []T) {
	from, _ := strconv.Atoi(request.URL.Query().Get("next_token"))
	size, err := strconv.Atoi(request.URL.Query().Get("per_page"))
	if err == nil && from+size < all {
		all = from + size
		response.Header.Set("X-Nomad-NextToken", strconv.Itoa(all))
	}
	for n := from; n < all; n++ {
		entries = append(entries, entry(n))
	}
	return entries
}

func (r *largeRegion) answer(request *http.Request, response *http.Response) any {
	const withEnded = largeAllocs * 4 / 3
	parts := strings.Split(strings.TrimPrefix(request.URL.Path, "/v1/"), "/")
	switch kind, last := parts[0], parts[len(parts)-1]; {
	case kind == "nodes":
		return page(request, response, largeClients, func(n int) *api.NodeListStub {
			node := r.node(n)
			return &api.NodeListStub{ID: node.ID, Name: node.Name, Status: node.Status, Drivers: node.Drivers, ModifyIndex: node.ModifyIndex}
		})
	case kind == "allocations":
		all := withEnded
		if request.URL.Query().Has("filter") {
			all = largeAllocs
		}
		return page(request, response, all, func(n int) *api.AllocationListStub {
			stub := r.allocWithJob(n).Stub()
			stub.TaskStates = nil
			return stub
		})
	case kind == "jobs":
		return page(request, response, largeJobs, func(n int) *api.JobListStub {
			summary := &api.JobSummary{JobID: *r.jobs[n].ID, Summary: map[string]api.TaskGroupSummary{"app": {Running: 50}}}
			return &api.JobListStub{ID: *r.jobs[n].ID, Namespace: "default", Type: "service", Status: "running", JobSummary: summary}
		})
	case kind == "node" && last == "allocations":
		var allocs []*api.Allocation
		for n := numberIn(parts[1]); n < withEnded; n += largeClients {
			allocs = append(allocs, r.allocWithJob(n))
		}
		return allocs
	case kind == "node" && last != "pools":
		return r.node(numberIn(last))
	case kind == "allocation":
		return r.allocWithJob(numberIn(last))
	case kind == "job" && len(parts) == 2:
		return r.jobs[numberIn(last)]
	case kind == "agent", kind == "operator", last == "summary":
		return struct{}{}
	default:
		return nil
	}
}

// send writes a batch of one event, at a new index that it gives to set.
func (r *largeRegion) send(stream io.Writer, kind string, set func(index uint64) any) {
	r.index++
	batch := map[string]any{"Index": r.index, "Events": []any{map[string]any{"Payload": map[string]any{kind: set(r.index)}}}}
	must(r.b, json.NewEncoder(stream).Encode(batch))
}

// replace returns the events of the replacement of an allocation, in the steps in which they come.
func (r *largeRegion) replace(n int) (steps []func(stream io.Writer)) {
	change := func(desired, status string, generation int) func(io.Writer) {
		return func(stream io.Writer) {
			r.send(stream, "Allocation", func(index uint64) any {
				a := r.alloc(n)
				a.ID = largeID(generation, n)
				a.DesiredStatus = desired
				a.ClientStatus = status
				a.ModifyIndex = index
				if desired == "run" {
					r.generation[n] = generation
					r.modified[n] = index
				}
				return a
			})
		}
	}
	evaluate := func(stream io.Writer) {
		r.send(stream, "Evaluation", func(uint64) any {
			return api.Evaluation{Namespace: "default", JobID: *r.jobs[n%largeJobs].ID, QueuedAllocations: map[string]int{"app": 0}}
		})
	}
	old := r.generation[n]
	return []func(io.Writer){
		evaluate, change("stop", "running", old), change("run", "pending", old+1), evaluate,
		change("stop", "complete", old), change("run", "running", old+1), change("run", "running", old+1),
	}
}

// touch returns the event of a change to a node.
func (r *largeRegion) touch(n int) func(stream io.Writer) {
	return func(stream io.Writer) {
		r.send(stream, "Node", func(index uint64) any {
			r.nodeModified[n] = index
			return r.node(n)
		})
	}
}
