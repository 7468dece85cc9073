package nomad

import (
	"fmt"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/api/v1alpha1"
)

// BenchmarkView times a new view of 5,000 clients and 150,000 allocations after one client has
// changed, while a job waits.
func BenchmarkView(b *testing.B) {
	c := newMirror(Options{Pools: FixedPools{testPool("all", v1alpha1.NomadPool{Datacenter: "dc1"})}})
	jobs := make([]*api.Job, 1000)
	for i := range jobs {
		jobs[i] = decode[api.Job](b, jobJSON(`, "Count": 160`, ""))
		jobs[i].ID = new(fmt.Sprint("job-", i))
	}
	host := func(n int) {
		allocs := make([]*api.Allocation, 30)
		for i := range allocs {
			serial := 30*n + i
			allocs[i] = allocOf(jobs[serial%len(jobs)], serial/len(jobs), "run")
		}
		addClient(b, c, fmt.Sprint("client-", n), "", allocs...)
	}
	for n := range 5000 {
		host(n)
	}
	c.putJob(keyOf(jobs[0]), demand{spec: jobs[0], queued: map[string]int{"app": 10}}, rollout{})
	c.View()
	for b.Loop() {
		host(0)
		if view := c.View(); len(view.Pending) != 10 {
			b.Fatalf("%d wait", len(view.Pending))
		}
	}
}
