//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/web"
)

const hostile = `<img src=x onerror="window.owned=1"><script>window.owned=1</script>&#"'`

// largeFleet stands in for an engine: no orchestrator would accept these names.
type largeFleet struct{ status atomic.Pointer[engine.Status] }

func (f *largeFleet) Status() *engine.Status  { return f.status.Load() }
func (*largeFleet) Snapshot() *model.Snapshot { return &model.Snapshot{} }

func (*largeFleet) Why(subject string) (model.Explanation, error) {
	return model.Explanation{Subject: subject, Reason: model.BlockedByPod, Summary: "About " + subject,
		Blockers: []model.Blocker{{Reason: hostile, Object: "pod/" + hostile, Detail: hostile, Remedy: hostile}}}, nil
}

func (f *largeFleet) resize(nodes int) {
	pod := &model.Pod{Name: hostile, Shape: &model.Shape{Owner: hostile, Requests: model.Resources{model.CPU: 1000}}}
	status := &engine.Status{
		At: time.Now(), Observed: true, Plan: &model.Plan{}, Pending: []*model.Pod{pod},
		Groups:        []*model.Group{{Name: hostile, Pool: hostile, State: model.GroupUpcoming}},
		Unschedulable: []model.Unschedulable{{Pod: hostile, Reason: hostile, Detail: hostile}},
	}
	for i := range nodes {
		node := &model.Node{Name: fmt.Sprint(hostile, i), State: model.Ready, Machine: model.Machine{
			Pool: []string{hostile, "general"}[i%2], Zone: []string{hostile, "zone-b", "zone-c"}[i%3], InstanceType: hostile,
			Price: 0.1, Allocatable: model.Resources{model.CPU: 40_000},
		}}
		for range 20 + i*7%21 {
			node.Pods = append(node.Pods, pod)
		}
		status.Nodes = append(status.Nodes, node)
	}
	f.status.Store(status)
}

func serve(t *testing.T, site *web.Server) (address string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	go func() { _ = site.Serve(t.Context(), listener) }()
	return listener.Addr().String()
}

func awaitListening(t *testing.T, address string) {
	t.Helper()
	testbed.Eventually(t, "the dashboard to listen", func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func TestDashboardShowsALargeFleetAndHostileNames(t *testing.T) {
	t.Parallel()
	fleet := &largeFleet{}
	site := web.New(web.Options{Version: hostile})
	fleet.resize(5000)
	site.Watch(fleet)
	site.Event(effect.Event{At: time.Now(), Kind: effect.ScaleDown, Object: "node/" + hostile, Message: hostile})
	p := browse(t, serve(t, site))
	p.until(`document.querySelectorAll('#fleet .tile').length === 5000`)
	p.fitsScreens("large")
	p.do(chromedp.Click(chromedp.CSS(`#fleet .tile`)))
	p.until(fmt.Sprintf(`document.querySelector('#why .summary')?.textContent.includes(%q)`, "About node/"+hostile))
	p.do(chromedp.Click(chromedp.CSS(`#why .pods .link`)))
	p.until(fmt.Sprintf(`document.querySelector('#why .summary')?.textContent.includes(%q)`, "About pod/"+hostile))
	for _, part := range []string{"fleet", "waiting", "upcoming", "decisions"} {
		p.until(fmt.Sprintf(`document.getElementById(%q).textContent.includes(%q)`, part, hostile))
	}
	fleet.resize(4990)
	p.until(`document.querySelectorAll('#fleet .tile').length === 4990`)
	p.until(`!window.owned && document.querySelectorAll('body script, main img, aside img').length === 0`)
}

func TestDashboardOfTheDemo(t *testing.T) {
	t.Parallel()
	address := testbed.Address(t)
	testbed.StartNeap(t, "demo", "--listen", address, "--speed", "120", "--duration", "0")
	awaitListening(t, address)
	p := browse(t, address)
	p.until(`!!document.querySelector('#fleet .tile.Ready') && !!document.querySelector('#chart .bill')`)
	p.until(`document.getElementById('badges').textContent.includes('Simulated') && !!document.querySelector('#decisions .badge')`)
	p.says("#moves", "realised")
	p.says("#evicted", "to save money")
	p.says("#figures", "Saved by moves≈ $")
	p.fitsScreens("demo")
	p.do(chromedp.Click(chromedp.CSS(`#fleet .tile.Ready`)))
	p.until(`!!document.querySelector('#why .summary .badge')`)
	p.fitsScreens("why")
}

func TestDashboardHoldsItsRowsStillAndDatesItsChart(t *testing.T) {
	t.Parallel()
	fleet := &largeFleet{}
	fleet.resize(3)
	site := web.New(web.Options{})
	site.Watch(fleet)
	decide := func(from, to int) {
		for i := from; i < to; i++ {
			site.Event(effect.Event{At: time.Now(), Kind: effect.NodeReady, Object: fmt.Sprint("node/n", i), Message: "is ready"})
		}
	}
	decide(0, 200)
	p := browse(t, serve(t, site))
	p.says("#decisions li", "node/n199")
	const rowInView = `(box => document.elementFromPoint(box.left + 5, box.top + 30).closest('li').textContent)(document.getElementById('decisions').getBoundingClientRect())`
	p.eval(`document.getElementById('decisions').scrollTop = 900`)
	before := p.eval(rowInView)
	decide(200, 230)
	p.says("#newer", "30 newer")
	testbed.Must(t, testbed.Equal(p.eval(rowInView), before))
	p.click("#newer")
	p.says("#decisions li", "node/n229")

	later := *fleet.Status()
	later.At = later.At.Add(23 * time.Hour)
	fleet.status.Store(&later)
	p.says("#chart", later.At.UTC().Format("15:04")+" UTC")
	p.says("#chart", later.At.UTC().Format("2 Jan"))
}

func TestDashboardReportOfASimulation(t *testing.T) {
	t.Parallel()
	compare := func(scenario, spec string) page {
		pools := testbed.File(t, "other.yaml", "{apiVersion: neap.dev/v1alpha1, kind: NodePool, metadata: {name: p}, spec: "+spec+"}")
		report := filepath.Join(t.TempDir(), "report.html")
		testbed.Neap(t, "sim", scenario, "--compare", pools, "--report", report)
		return browse(t, "file://"+report)
	}
	p := compare(testbed.Root("scenarios", "batch-queue.yaml"), "{limits: {nodes: 1}}")
	p.holds(`/With other.yaml, \d+ of 46 pods never ran/.test(document.body.textContent)`)
	p.says(".lead", "runs less of the work")
	p.holds(`!document.querySelector('.good')`)

	p = compare(testbed.File(t, "falling.yaml", fallingDemand), "{}")
	p.says(".lead", "The run with other.yaml is cheaper by $")
	p.holds(`[...document.querySelectorAll('tbody tr')].every(row => row.lastChild.textContent)`)
	p.holds(`/^Evictions0(\d+)\+\1$/m.test([...document.querySelectorAll('tr')].map(row => row.textContent).join('\n'))`)
	p.says("tbody tr", "Bill for the run$")
	p.fitsScreens("simulation")

	p = compare(testbed.File(t, "falling.yaml", fallingDemand), "{disruption: {consolidation: WhenEmpty}}")
	p.says(".lead", "Both cost $")
}

const fallingDemand = `
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: falling}
spec:
  duration: 2h
  demand: [{workload: web, steps: [{at: 20m, replicas: 4}]}]
---
{apiVersion: neap.dev/v1alpha1, kind: NodePool, metadata: {name: p}, spec: {disruption: {consolidation: WhenEmpty}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 40
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 1, memory: 2Gi}}}]}
`

func TestDashboardReportOfAPlan(t *testing.T) {
	t.Parallel()
	report := filepath.Join(t.TempDir(), "saving.html")
	testbed.Neap(t, "plan", "-f", testbed.Root("examples", "cluster"), "--report", report)
	p := browse(t, "file://"+report)
	p.says("h1", "a month less")
	for _, heading := range []string{"Further steps", "Run on spot", "The fleet", "What stays, and why", "A disruption budget allows no eviction", "Caveats"} {
		p.says("body", heading)
	}
	p.holds(`performance.getEntriesByType('resource').length === 0`)
	p.fitsScreens("report")
}
