package verify

import "slices"

// checkGangs holds that a gang has room for none of its waiting pods, or for as many as it needs.
func (c *accountant) checkGangs(all []demand) {
	first := map[string]*demand{}
	placed := map[string]int{}
	var sized []*demand
	for i := range all {
		d := &all[i]
		gang := d.pod.Shape.Gang
		switch other := first[gang]; {
		case gang == "" || d.from != nil || d.pod.Shape.Daemon || !d.listed:
		case d.pod.Shape.GangSize > 0:
			if d.placed {
				placed[gang]++
				sized = append(sized, d)
			}
		case other == nil:
			first[gang] = d
		case other.placed != d.placed:
			c.fail(Gang, slices.Concat(c.blamePod(other.pod), c.blamePod(d.pod)), "gang %s has room for only one of %s and %s", gang, other.pod.Name, d.pod.Name)
		}
	}
	if len(sized) == 0 {
		return
	}
	for _, node := range c.s.Nodes {
		for _, pod := range node.Pods {
			if !pod.Terminating {
				placed[pod.Shape.Gang]++
			}
		}
	}
	for _, d := range sized {
		if shape := d.pod.Shape; placed[shape.Gang] < shape.GangSize {
			c.fail(Gang, c.blamePod(d.pod), "gang %s has room for %s, but for only %d of the %d pods that it needs", shape.Gang, d.pod.Name, placed[shape.Gang], shape.GangSize)
		}
	}
}
