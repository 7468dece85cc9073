package sim

import "slices"

// beginRollout gives a workload a new version, of the same size as the last.
func (c *controllers) beginRollout(load *workload) {
	if load.Shape.Daemon {
		c.cluster.addDaemon(load)
		return
	}
	c.log("rollout", load.Name, "")
	load.version++
	load.rolledAt = c.elapsed
	load.dirty = true
	c.setRolling(load, true)
}

func (c *controllers) setRolling(load *workload, rolling bool) {
	load.rolling = rolling
	for _, p := range load.pods {
		c.cluster.podChanged(p)
	}
}

// rollOut takes one step of a rolling update, with the orchestrator's defaults: on Kubernetes a quarter
// more pods and a quarter fewer ready, on Nomad one allocation stopped at a time.
func (c *controllers) rollOut(load *workload, replicas []*pod) {
	surge := (load.want + 3) / 4
	unavailable := load.want / 4
	if c.nomad() {
		surge = 0
		unavailable = 1
	}
	old := slices.DeleteFunc(slices.Clone(replicas), func(p *pod) bool { return p.version == load.version })
	sortForScaleDown(old)
	total := len(replicas)
	updated := total - len(old)
	for _, p := range old {
		if p.ready && load.ready <= load.want-unavailable {
			break
		}
		c.cluster.disturb()
		c.cluster.stopPod(p)
		total--
	}
	for range min(load.want-updated, load.want+surge-total) {
		c.cluster.disturb()
		c.queue(c.cluster.newPod(load, load.made))
	}
	if total == updated {
		c.setRolling(load, false)
	}
}
