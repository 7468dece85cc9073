package nomad

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
)

// BenchmarkTraffic counts the requests, and the megabytes of JSON before compression, with which one replica follows
// a large region. In each minute 300 allocations are replaced and 10 nodes change, and no two events are gathered.
func BenchmarkTraffic(b *testing.B) {
	region := newLargeRegion(b)
	server, err := api.NewClient(&api.Config{Address: "http://127.0.0.1", HttpClient: &http.Client{Transport: region}})
	must(b, err)
	c := newCluster(server, Options{})
	must(b, c.watcher.list(b.Context()))
	start := [2]traffic{region.leader, region.anyServer}
	region.leader = traffic{}
	region.anyServer = traffic{}

	var minutes float64
	var events, changed int
	for b.Loop() {
		for range auditEvery / listEvery {
			for range 150 {
				changed++
				steps := region.replace(changed * 7919 % largeAllocs)
				if changed%30 == 0 {
					steps = append(steps, region.touch(changed%largeClients))
				}
				for _, step := range steps {
					events += deliver(b, c, step)
				}
			}
			c.watcher.lister.audited = c.watcher.lister.audited.Add(-listEvery)
			must(b, c.watcher.list(b.Context()))
			minutes += float64(listEvery) / float64(time.Minute)
		}
	}
	pods := 0
	for _, node := range c.View().Nodes {
		pods += len(node.Pods)
	}
	if pods != largeAllocs {
		b.Fatalf("the view has %d allocations", pods)
	}
	for name, asked := range map[string]traffic{"leader": region.leader, "any": region.anyServer} {
		b.ReportMetric(float64(asked.requests)/minutes, name+"-requests/min")
		b.ReportMetric(float64(asked.bytes)/1e6/minutes, name+"-MB/min")
	}
	b.ReportMetric(float64(events)/1e6/minutes, "stream-MB/min")
	b.Logf("the start asked %+v of the leader, and %+v of any server", start[0], start[1])
}

// deliver has the cluster act on the events of a step, and returns their size.
func deliver(b *testing.B, c *Cluster, step func(io.Writer)) int {
	var stream bytes.Buffer
	step(&stream)
	size := stream.Len()
	in := newInbox()
	if err := in.fill(&stream); !errors.Is(err, io.EOF) {
		b.Fatal(err)
	}
	must(b, c.watcher.apply(b.Context(), in.take()))
	return size
}
