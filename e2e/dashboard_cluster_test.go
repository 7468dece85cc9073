//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/neap/neap/e2e/testbed"
)

// ask types a subject into the search field.
func (p page) ask(subject string) {
	p.t.Helper()
	p.eval(`(input => { input.value = ''; input.focus() })(document.querySelector('#ask input'))`)
	p.do(chromedp.KeyEvent(subject + kb.Enter))
}

func TestDashboardOfARealCluster(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{}).Sim(testbed.SmallCatalog)
	s.Apply(eagerPool)
	s.Apply(`{apiVersion: v1, kind: Node, metadata: {name: foreign}, spec: {unschedulable: true}}`)
	address := testbed.Address(t)
	// Scans are rare, so that a node is ready long before one has seen it.
	neap := s.Run("--listen", address, "--sim-boot=6s", "--timer=scan=8s")
	awaitListening(t, address)
	p := browse(t, address)

	t.Log("A node that Neap does not own has no price")
	p.until(`document.querySelector('.tile[href="#node/foreign"]')?.title.includes('price unknown')`)

	t.Log("The panel of a machine on its way follows it to its node")
	s.Create(testbed.Deployment("web", 1, "1", "1Gi"))
	p.click("#fleet .tile.Upcoming")
	p.says("#why .summary", "NotReadyYet")
	p.eval(`new MutationObserver(() => window.lost ||= /not found/.test(why.textContent)).observe(why, {subtree: true, childList: true})`)
	s.WaitReady("web", 1)
	claim := s.Claims()[0]
	node := "node/" + claim.Status.Node
	p.says("#why h2", node)
	p.says("#why", "It costs $0.100 an hour")
	p.says("#why .pods", "default/web-")
	p.holds(fmt.Sprintf(`!window.lost && location.hash === '#%s'`, node))

	t.Log("The address is the panel's")
	p.do(chromedp.Reload())
	p.says("#why h2", node)
	p.click("#why .pods .link")
	p.says("#why h2", "pod/default/web-")
	p.eval(`history.back()`)
	p.says("#why h2", node)
	p.do(chromedp.KeyEvent(kb.Escape))
	p.until(`why.hidden && !location.hash`)

	useTheKeyboard(p, s, node)

	t.Log("Whatever the page shows can be asked about")
	for subject, heading := range map[string]string{
		claim.Status.Node: node, "nodeclaim/" + claim.Name: node, "deployment/default/web": "pod/default/web-", "nodepool/general": "nodepool/general",
	} {
		p.ask(subject)
		p.until(fmt.Sprintf(`why.querySelector('h2').textContent.startsWith(%q) && !!why.querySelector('.summary') && !/not found/.test(why.textContent)`, heading))
		p.do(chromedp.KeyEvent(kb.Escape))
	}

	t.Log("A node that has gone says when and why")
	p.ask(node)
	s.Scale("web", 0)
	s.Scale("more", 0)
	p.says("#why .summary", "It was terminated at ")
	p.do(chromedp.KeyEvent(kb.Escape))
	p.eval(`[...decisions.children].find(row => row.textContent.includes('Terminated')).querySelector('a').click()`)
	p.says("#why .summary", "EmptyIt was terminated at ")
	p.holds(`[...document.body.innerText.matchAll(/\d\d:\d\d:\d\d( UTC)?/g)].every(time => time[1])`)

	t.Log("A long list says that it is cut, and the count is whole")
	for i := range 141 {
		s.Create(testbed.Pod(fmt.Sprint("huge-", i), "900", "1Gi"))
	}
	p.says("#figures", "141 cannot run")
	p.says("#waiting", "41 more rows")

	loseTheController(p, s, neap)
}

func useTheKeyboard(p page, s *testbed.Sim, node string) {
	p.t.Log("The focus enters the panel, stays where it is put, and comes back")
	p.eval(fmt.Sprintf(`document.querySelector('.tile[href="#%s"]').focus()`, node))
	p.do(chromedp.KeyEvent(kb.Enter))
	p.says("#why .pods", "default/web-")
	p.holds(`why.contains(document.activeElement)`)
	for range 10 {
		if !strings.HasPrefix(p.eval(`document.activeElement.hash`), "#pod/") {
			p.do(chromedp.KeyEvent(kb.Tab))
		}
	}
	focused := p.eval(`document.activeElement.hash`)
	s.Create(testbed.Deployment("more", 1, "100m", "100Mi"))
	p.says("#why .pods", "default/more-")
	p.holds(fmt.Sprintf(`%q.startsWith('#pod/') && document.activeElement.hash === %[1]q`, focused))
	p.do(chromedp.KeyEvent(kb.Escape))
	p.holds(fmt.Sprintf(`document.activeElement.matches('.tile[href="#%s"]')`, node))
}

func loseTheController(p page, s *testbed.Sim, leader *testbed.Process) {
	p.t.Log("A frozen controller gets a banner, which a phone shows too, and the panel keeps its answer")
	p.do(phone)
	p.eval(`scrollTo(0, document.body.scrollHeight)`)
	testbed.Must(p.t, leader.Signal(syscall.SIGSTOP))
	p.says("#notice", "These figures are stale")
	p.holds(`scrollY > 0 && document.elementFromPoint(20, 10).id === 'notice' && why.textContent.includes('It was terminated')`)
	testbed.Must(p.t, leader.Signal(syscall.SIGCONT))
	p.until(`notice.hidden`)

	p.t.Log("A standby has dashes, and names the leader")
	address := testbed.Address(p.t)
	s.Run("--listen", address)
	awaitListening(p.t, address)
	standby := browse(p.t, address)
	host, err := os.Hostname()
	testbed.Must(p.t, err)
	standby.says("#notice", "The leader is "+host+"_")
	const noFigures = `!/\$0\.00|No nodes|Nothing is waiting/.test(document.querySelector('main').innerText)`
	standby.holds(noFigures)

	p.t.Log("Without an API server the cause stays, after the lease has gone too")
	s.KillAPIServer()
	p.says("#notice", "cannot reach the lease")
	time.Sleep(2 * time.Second)
	p.says("#notice", "connection refused")
	p.holds(noFigures)
}

func TestDashboardOfShadowModeLeadsWithTheSaving(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{}).Sim(testbed.SmallCatalog + "small,amd64,2,8192,0,30,zone-a,spot,0.03\n")
	s.Apply(`{apiVersion: neap.dev/v1alpha1, kind: NodePool, metadata: {name: general}, spec: {disruption: {consolidation: Never}}}`)
	s.Create(testbed.Deployment("web", 7, "1", "1Gi"))
	neap := s.Run()
	s.WaitReady("web", 7)
	s.WaitSettled()
	testbed.Must(t, neap.Stop())
	s.RunKubelet()
	s.Scale("web", 1)
	s.Apply(eagerPool)

	address := testbed.Address(t)
	s.Run("--dry-run", "--listen", address)
	awaitListening(t, address)
	p := browse(t, address)
	p.says("main section", "Neap would save $190 a month, or 72%")
	p.says("main section", "for 1 eviction")
	p.says("main section li", "$51 a monthRun on spot")
	p.says("main section li code", "neap.dev/capacity-type")
	p.fitsScreens("shadow")
}
