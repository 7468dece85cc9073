//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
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

// page is a tab in a headless Chromium that can resolve no name.
type page struct {
	t   *testing.T
	ctx context.Context
}

func browse(t *testing.T, address string) page {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.DisableGPU, chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stop := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	p := page{t, ctx}
	p.do(chromedp.EmulateViewport(1360, 860), chromedp.Navigate("http://"+address))
	return p
}

func (p page) do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	if err := chromedp.Do(p.ctx, actions...); err != nil {
		p.t.Fatal(err)
	}
}

func (p page) until(condition string) {
	p.t.Helper()
	poll := chromedp.Poll[bool](condition, chromedp.WithPollingInterval(100*time.Millisecond), chromedp.WithPollingTimeout(time.Minute))
	if _, err := chromedp.Run(p.ctx, poll); err != nil {
		p.t.Fatalf("waiting for %s: %v", condition, err)
	}
}

// shoot saves a screenshot if NEAP_SCREENSHOTS names a folder.
func (p page) shoot(name string) {
	if dir := os.Getenv("NEAP_SCREENSHOTS"); dir != "" {
		image, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
		testbed.Must(p.t, err)
		testbed.Must(p.t, os.WriteFile(filepath.Join(dir, name+".png"), image, 0o644))
	}
}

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
		At: time.Now(), Plan: &model.Plan{}, Pending: []*model.Pod{pod},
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

func TestDashboardShowsALargeFleetAndHostileNames(t *testing.T) {
	t.Parallel()
	fleet := &largeFleet{}
	site := web.New(web.Options{Version: hostile})
	fleet.resize(5000)
	site.Watch(fleet)
	site.Event(effect.Event{At: time.Now(), Kind: effect.ScaleDown, Object: "node/" + hostile, Message: hostile})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = site.Serve(t.Context(), listener) }()

	p := browse(t, listener.Addr().String())
	p.until(`document.querySelectorAll('#fleet .tile').length === 5000`)
	p.shoot("large")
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
	testbed.StartNeap(t, "demo", "--listen", address)
	testbed.Eventually(t, "the demo to listen", func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	p := browse(t, address)
	p.until(`!!document.querySelector('#fleet .tile.Ready') && !!document.querySelector('#chart .bill')`)
	p.until(`document.getElementById('badges').textContent.includes('Simulated') && !!document.querySelector('#decisions .badge')`)
	p.shoot("demo")
	p.do(chromedp.Click(chromedp.CSS(`#fleet .tile.Ready`)))
	p.until(`!!document.querySelector('#why .summary .badge')`)
	p.shoot("why")
}
