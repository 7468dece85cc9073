package disrupt

import (
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
)

var toleratesAll = []model.Toleration{{AnyValue: true}}

func TestNoSuccessorIsEvictedFromTheNodeThatItsPredecessorLeft(t *testing.T) {
	comeBack := func(_ *model.Pod, from string) string { return from }
	drainBoth := func(b *bed) {
		b.app("agent").Tolerations = toleratesAll
		b.successor = comeBack
		b.remove("a", model.Drifted)
		b.remove("b", model.Drifted)
		b.run(2 * time.Minute)
	}
	t.Run("foreseen, it goes last and then with the machine", func(t *testing.T) {
		b := newBed(t)
		b.node("a", "agent web")
		b.app("agent").Tolerations = toleratesAll
		b.successor = func(pod *model.Pod, from string) string {
			return map[string]string{"agent": from, "web": "spare"}[pod.Shape.Owner]
		}
		b.remove("a", model.Drifted)
		b.run(7 * time.Second)
		b.restart()
		b.run(time.Minute)
		b.expect("gone", "0 web-02", "5 agent-01")
	})
	t.Run("unforeseen, it keeps the node", func(t *testing.T) {
		b := newBed(t)
		b.node("a", "web")
		b.successor = comeBack
		b.remove("a", model.Drifted)
		b.run(time.Minute)
		b.expect("rolled back: pod/web-02 came back", "0 web-01")
		if b.returned != "web-02" {
			t.Errorf("the claim names %q as the pod that came back", b.returned)
		}
	})
	t.Run("one that lands late keeps a node that need not go", func(t *testing.T) {
		b := newBed(t)
		n := b.node("a", "")
		b.app("agent").Tolerations = toleratesAll
		b.remove("a", model.Empty)
		b.run(10 * time.Second)
		n.Pods = append(n.Pods, b.pod(b.app("agent")))
		b.run(time.Minute)
		b.expect("rolled back: it is protected now: pod/agent-01 tolerates every taint")
	})
	t.Run("an expendable one stays until its budget can spare it", func(t *testing.T) {
		b := newBed(t)
		b.node("a", "filler")
		b.node("b", "filler")
		b.app("filler").Tolerations = toleratesAll
		b.app("filler").Priority = -100
		b.budget("filler")
		b.successor = comeBack
		b.remove("a", model.Empty)
		b.run(20 * time.Second)
		b.find("b").Pods = nil
		b.run(2 * time.Minute)
		b.expect("", "0 filler-01")
	})
	t.Run("it gives its budget nothing back", func(t *testing.T) {
		b := newBed(t)
		b.rules.LoadBalancerDelay = time.Minute
		for _, name := range []string{"a", "b", "c"} {
			b.node(name, "agent")
		}
		b.budget("agent")
		drainBoth(b)
		b.expect("gone at 60", "0 agent-01")
	})
	t.Run("it keeps the machine while its workload has no other", func(t *testing.T) {
		b := newBed(t)
		b.node("a", "agent")
		other := b.node("b", "agent").Pods[0]
		b.app("agent").Tolerations = toleratesAll
		b.successor = comeBack
		b.remove("a", model.Drifted)
		b.run(20 * time.Second)
		other.Ready = false
		b.run(40 * time.Second)
		other.Ready = true
		b.run(time.Minute)
		b.expect("gone at 60", "0 agent-01")
	})
	t.Run("it is no reason to evict another replica", func(t *testing.T) {
		b := newBed(t)
		b.rules.LoadBalancerDelay = time.Minute
		b.node("a", "agent")
		b.node("b", "agent")
		drainBoth(b)
		b.expect("gone at 60", "0 agent-01")
	})
}
