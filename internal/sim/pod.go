package sim

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// What Kubernetes takes by default, or about that.
const (
	podStartTime = 5 * time.Second
	podStopTime  = 10 * time.Second
)

type pod struct {
	name, uid string
	workload  *workload
	created   time.Time
	version   int
	node      *node
	// bound is when the pod got its node.
	bound time.Duration
	// nominated is the node on which the scheduler has preempted for the pod.
	nominated string
	// refusal is what the scheduler said when it last found no node for the pod.
	refusal string
	// admitted are the instances whose nodes the pod may enter while they are earmarked.
	admitted []string
	// started pods have been ready at some time.
	ready, started bool
	// evicted is when the pod was, if ever.
	evicted time.Time
	// returned pods were made after one of their workload was evicted from their node.
	returned bool
	// terminating pods still take room. A stuck one does not finish terminating until stuckUntil.
	terminating bool
	stuckUntil  time.Duration
	graceEnds   time.Time
	// surged pods have a successor on its way, and no longer count as a replica.
	surged bool
	gone   bool
	seen   *model.Pod
}

func (c *cluster) newPod(load *workload, ordinal int) *pod {
	c.serial++
	p := &pod{name: podName(load, ordinal), uid: strconv.Itoa(c.serial), workload: load, created: c.now, version: load.version}
	load.made++
	load.pods = append(load.pods, p)
	c.pods[p.name] = p
	return p
}

func (c *cluster) podChanged(p *pod) {
	p.seen = nil
	c.touch(p.node)
}

func (c *cluster) bind(p *pod, n *node) {
	p.node = n
	p.nominated = ""
	p.refusal = ""
	p.admitted = nil
	p.bound = c.elapsed
	i, _ := slices.BinarySearchFunc(n.pods, p, byName)
	n.pods = slices.Insert(n.pods, i, p)
	p.count(1)
	p.returned = slices.ContainsFunc(n.evicted, func(old *pod) bool { return old.workload == p.workload && !p.created.Before(old.evicted) })
	c.ranOn[p.name] = n.labels
	c.runs(p.workload, 1)
	if !p.workload.Shape.Daemon {
		n.podsChanged = c.now
		c.meter.waited(c.now.Sub(p.created))
		c.log("bind", p.name, n.name)
	}
	c.podChanged(p)
	c.after(podStartTime, func() { c.setPodReady(p, !n.silent) })
}

// count adds a bound pod to the sums of its node and its workload (1), or takes it out (-1).
func (p *pod) count(sign int) {
	p.occupy(sign)
	if p.terminating {
		return
	}
	zones := p.workload.zones
	zone := p.node.machine.Zone
	zones[zone] += sign
	if zones[zone] == 0 {
		delete(zones, zone)
	}
}

// occupy is count for the node alone.
func (p *pod) occupy(sign int) {
	n := p.node
	load := p.workload
	n.used.add(load.requests, int64(sign))
	if p.terminating || expendable(load) {
		n.yielding.add(load.requests, int64(sign))
	}
	if !p.terminating {
		n.running[load.index] += int32(sign)
	}
}

func byName(a, b *pod) int { return cmp.Compare(a.name, b.name) }

func (c *cluster) setPodReady(p *pod, ready bool) {
	ready = ready && !p.terminating && !p.gone
	if ready == p.ready {
		return
	}
	p.ready = ready
	if ready {
		p.started = true
		p.workload.dirty = p.workload.dirty || p.workload.rolling
		p.workload.ready++
		p.workload.readied(c.elapsed)
	} else {
		p.workload.ready--
	}
	c.podChanged(p)
}

// stopPod deletes a pod gracefully.
func (c *cluster) stopPod(p *pod) {
	if p.node == nil {
		c.removePod(p)
		return
	}
	if p.terminating {
		return
	}
	c.setPodReady(p, false)
	p.count(-1)
	c.runs(p.workload, -1)
	p.terminating = true
	if n := p.node; !n.withdrawn.IsZero() {
		n.stopped = append(n.stopped, p.workload)
	}
	p.workload.dirty = true
	c.schedulingDue = true
	p.graceEnds = c.now.Add(podStopTime)
	p.count(1)
	c.podChanged(p)
	c.after(max(podStopTime, p.stuckUntil-c.elapsed), func() { c.finishStopping(p) })
}

func (c *cluster) finishStopping(p *pod) {
	if !p.node.silent && c.elapsed >= p.stuckUntil {
		c.removePod(p)
	}
}

func (c *cluster) removePod(p *pod) {
	if p.gone {
		return
	}
	c.setPodReady(p, false)
	p.gone = true
	// The successor of a pod that a fault has kept from stopping comes when nobody expects it.
	if p.stuckUntil > 0 && p.workload.Kind == scenario.StatefulSet {
		c.disturb()
	}
	p.workload.dirty = true
	c.schedulingDue = true
	delete(c.pods, p.name)
	p.workload.pods = without(p.workload.pods, p)
	if n := p.node; n != nil {
		n.pods = without(n.pods, p)
		p.count(-1)
		if !p.terminating {
			c.runs(p.workload, -1)
		}
		if !p.workload.Shape.Daemon {
			n.podsChanged = c.now
		} else if c.present(n) {
			c.after(0, func() { c.restartDaemons(n) })
		}
	} else {
		c.meter.neverRan++
		c.pending = without(c.pending, p)
		c.meter.waited(c.now.Sub(p.created))
	}
	c.podChanged(p)
}
