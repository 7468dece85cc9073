package policy

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	promapi "github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/nomad"
)

// bench is the pool "web", of four nodes whose CPU is 90% allocated, under one policy. Its
// Prometheus answers a query with the query itself as the value, or fails as the query says.
type bench struct {
	*Set
	t      *testing.T
	status *engine.Status
}

func newBench(t *testing.T, body string) *bench {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		kind := "matrix"
		point := `{"metric":{},"values":[[1,"0"],[2,"%s"]]}`
		if strings.HasSuffix(r.URL.Path, "/query") {
			kind = "vector"
			point = `{"metric":{},"value":[2,"%s"]}`
		}
		result := fmt.Sprintf(point, r.FormValue("query"))
		switch r.FormValue("query") {
		case "fail":
			w.WriteHeader(http.StatusServiceUnavailable)
		case "empty":
			result = ""
		case "two":
			result = fmt.Sprintf(point+","+point, "1", "1")
		}
		fmt.Fprintf(w, `{"status":"success","data":{"resultType":%q,"result":[%s]}}`, kind, result)
	}))
	t.Cleanup(server.Close)
	client, _ := promapi.NewClient(promapi.Config{Address: server.URL})
	b := &bench{t: t, status: &engine.Status{At: time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)}}
	for range 4 {
		b.status.Nodes = append(b.status.Nodes, &model.Node{
			Machine: model.Machine{Pool: "web", Labels: model.Labels{nomad.LabelClass: "a b"}, Allocatable: model.Resources{model.CPU: 1000, model.Memory: 100}},
			State:   model.Ready,
			Pods:    []*model.Pod{{Shape: &model.Shape{Requests: model.Resources{model.CPU: 900, model.Memory: 10}}}},
		})
	}
	pool := &v1alpha1.NodePool{}
	pool.Name = "web"
	b.Set = NewSet(Options{
		Pools: nomad.FixedPools{pool}, Status: func() *engine.Status { return b.status },
		Prometheus: promv1.NewAPI(client), Log: slog.New(slog.DiscardHandler),
	})
	b.load(body)
	return b
}

func (b *bench) load(body string) {
	file, err := Parse("p.hcl", fmt.Appendf(nil, "scaling \"web\" {\nmin = 1\nmax = 10\npolicy {\n%s\n}\n}", body))
	if err == nil {
		err = b.Load(file.Policies)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}

// after evaluates once the time has passed, and returns the floor.
func (b *bench) after(d time.Duration) int {
	b.status.At = b.status.At.Add(d)
	b.step(b.t.Context(), b.status.At)
	return b.Floors()["web"].Nodes
}

func wants(query string, more ...string) string {
	return fmt.Sprintf("check %q {\nsource = \"prometheus\"\nquery = %[1]q\n%s\nstrategy \"pass-through\" {}\n}\n", query, strings.Join(more, "\n"))
}

func allocated(query string) string {
	return fmt.Sprintf("check \"a\" {\nquery = %q\nstrategy \"target-value\" { target = 60 }\n}\n", query)
}

func TestFloorOfFourNodes(t *testing.T) {
	const group, night = `group = "g"`, "schedule {\nstart = \"0 22 * * *\"\nend = \"0 6 * * *\"\n}\n"
	for name, c := range map[string]struct {
		body string
		want int
	}{
		"up beats down":                     {wants("2") + wants("5") + wants("6"), 6},
		"no change beats down":              {wants("2") + wants("4"), 4},
		"the larger of two downs":           {wants("2") + wants("3"), 3},
		"a group ignores no change":         {wants("2", group) + wants("4", group), 2},
		"a group with no change at all":     {wants("2") + wants("4", group), 4},
		"max":                               {wants("99"), 10},
		"min":                               {wants("0"), 1},
		"no checks":                         {"", 1},
		"instant":                           {wants("7", `query_window = "instant"`), 7},
		"failure holds":                     {wants("fail") + wants("2"), 4},
		"failure in a group holds":          {wants("fail", group) + wants("2", group), 4},
		"an empty answer holds":             {wants("empty"), 4},
		"NaN holds":                         {wants("NaN"), 4},
		"two series hold":                   {wants("two"), 4},
		"failure does not stop growth":      {wants("fail") + wants("6"), 6},
		"unless the check is vital":         {wants("fail", `on_error = "fail"`) + wants("6"), 4},
		"or all are":                        {"on_check_error = \"fail\"\n" + wants("fail") + wants("6"), 4},
		"a check out of hours is left out":  {wants("9", night) + wants("2"), 2},
		"a policy out of hours holds":       {night + wants("2"), 4},
		"a dry run sets nothing":            {wants("6") + "target \"t\" { dry-run = true }", 0},
		"a policy for another pool":         {wants("6") + "target \"t\" { pool = \"db\" }", 0},
		"allocated CPU":                     {allocated("percentage-allocated_cpu"), 6},
		"allocated memory":                  {allocated("percentage-allocated_memory"), 1},
		"allocated, by class":               {allocated("node_percentage-allocated_cpu/a b/class"), 6},
		"allocated, by keys":                {allocated("node_percentage-allocated_cpu/node_class=a+b"), 6},
		"allocated on no node at all holds": {allocated("node_percentage-allocated_memory/datacenter=none"), 4},
	} {
		if got := newBench(t, c.body).after(0); got != c.want {
			t.Errorf("%s: the floor is %d, want %d", name, got, c.want)
		}
	}
}

func TestCooldowns(t *testing.T) {
	const timers = "cooldown = \"5m\"\ncooldown_on_scale_up = \"1m\"\n"
	b := newBench(t, "")
	for i, step := range []struct {
		after  time.Duration
		metric string
		want   int
	}{
		{0, "6", 6}, {50 * time.Second, "8", 6}, {10 * time.Second, "8", 8},
		{time.Minute, "2", 2}, {4 * time.Minute, "1", 2}, {time.Minute, "1", 1},
		{time.Hour, "empty", 1},
	} {
		b.load(timers + wants(step.metric))
		if got := b.after(step.after); got != step.want {
			t.Errorf("step %d: the floor is %d, want %d", i, got, step.want)
		}
	}
}

func TestAStepDownNeverRaisesTheFloor(t *testing.T) {
	b := newBench(t, wants("1"))
	b.after(0)
	b.load("check \"idle\" {\nquery = \"percentage-allocated_memory\"\nstrategy \"threshold\" {\nupper_bound = 50\ndelta = -1\nwithin_bounds_trigger = 1\n}\n}")
	if got := b.after(time.Hour); got != 1 {
		t.Errorf("the floor is %d, want 1", got)
	}
}

func TestPoolIsPausedUntilItsFloorIsKnown(t *testing.T) {
	b := newBench(t, wants("fail")+"target \"t\" {\nnode_drain_deadline = \"2m\"\nnode_selector_strategy = \"empty\"\n}")
	paused := func() bool { return b.Config().Pools[0].Spec.Disruption.Paused }
	if !paused() {
		t.Error("not paused at the start")
	}
	b.after(0)
	if paused() || b.Floors()["web"] != (adapter.Floor{Nodes: 4, Order: "empty"}) ||
		b.Config().Pools[0].Spec.Disruption.Drain.Deadline.Duration.Duration != 2*time.Minute {
		t.Errorf("after an evaluation: %+v, %+v", b.Floors(), b.Config().Pools[0].Spec)
	}
	b.status = nil
	b.step(t.Context(), time.Now())
	if !paused() {
		t.Error("not paused after the lead was lost")
	}
}

func TestMaxCapsThePool(t *testing.T) {
	b := newBench(t, "")
	b.options.Pools.Config().Pools[0].Spec.Taints = []v1alpha1.Taint{{Key: "gpu"}}
	const policy = "scaling %q {\nmin = %d\nmax = %[2]d\npolicy {\ntarget \"t\" {\npool = \"web\"\nnode_purge = true\n}\n}\n}\n"
	for _, lowest := range []int{2, 0} {
		one, _ := Parse("p.hcl", fmt.Appendf(nil, policy, "a", lowest))
		other, _ := Parse("p.hcl", fmt.Appendf(nil, policy, "b", 5))
		if err := b.Load(append(one.Policies, other.Policies...)); err != nil {
			t.Fatal(err)
		}
		if floor, spec := b.after(time.Hour), b.Config().Pools[0].Spec; floor != lowest || int(*spec.Limits.Nodes) != lowest || spec.Nomad != nil {
			t.Errorf("max = %d: the floor is %d under %+v", lowest, floor, spec)
		}
	}
}

func TestAFloorDoesNotFollowItsPolicyToAnotherPool(t *testing.T) {
	b := newBench(t, wants("9"))
	b.after(0)
	db := &v1alpha1.NodePool{}
	db.Name = "db"
	b.options.Pools = nomad.FixedPools{db}
	b.load(wants("fail") + `target "t" { pool = "db" }`)
	b.after(time.Hour)
	if b.Floors()["db"].Nodes != 1 {
		t.Errorf("the floors are %v", b.Floors())
	}
}

func TestPoolOf(t *testing.T) {
	pool := func(name, class string, groups ...string) *v1alpha1.NodePool {
		p := &v1alpha1.NodePool{Spec: v1alpha1.NodePoolSpec{Nomad: &v1alpha1.NomadPool{Class: class}, Groups: v1alpha1.Groups{Match: groups}}}
		p.Name = name
		return p
	}
	pools := []*v1alpha1.NodePool{pool("a", "web"), pool("b", "db"), pool("c", "db", "asg-.*"), pool("policy", ""), pool("fixed", "")}
	pools[4].Spec.Replicas = new(int32(3))
	for target, want := range map[Target]string{
		{Class: "web"}: "a", {Class: "db"}: "", {Class: "db", Pool: "b"}: "b", {Group: "asg-1"}: "c", {Group: "my-asg-1"}: "policy", {Pool: "x"}: "", {Pool: "fixed"}: "",
	} {
		if got, err := (&Policy{Name: "policy", Target: target}).poolOf(pools); got != want || (err != nil) != (want == "") {
			t.Errorf("%+v: got %q, %v; want %q", target, got, err, want)
		}
	}
}
