package policy

import (
	"cmp"
	"slices"
	"time"
)

// reading is what one check found.
type reading struct {
	check   *Check
	samples []float64
	err     error
}

// verdict is what one check asks for.
type verdict struct {
	check string
	// direction is the sign of the change from the pool's present size.
	direction int
	floor     int
}

// state is what is remembered of a policy between evaluations.
type state struct {
	// pool is empty until the first evaluation has told its size; until then, it is paused.
	pool  string
	floor int
	// changed is when the floor last moved, and rose whether it went up.
	changed   time.Time
	rose      bool
	evaluated time.Time
}

func (p *Policy) clamp(nodes int) int { return min(max(nodes, p.Min), p.Max) }

// decide returns the floor that the readings call for, given the nodes that serve and the floor so
// far. Up beats no change, which beats down; within one direction the larger count wins.
func (p *Policy) decide(readings []reading, nodes, floor int) verdict {
	var verdicts []verdict
	// In a group, a check that wants no change counts only if all of them do.
	grouped := map[string][]verdict{}
	for _, r := range readings {
		v := verdict{check: r.check.Name, floor: floor}
		if r.err != nil && r.check.vital {
			return v
		}
		if r.err == nil {
			v = p.judge(r, nodes, floor)
		}
		if r.check.group == "" || r.err != nil {
			verdicts = append(verdicts, v)
		} else {
			grouped[r.check.group] = append(grouped[r.check.group], v)
		}
	}
	for _, group := range grouped {
		if slices.ContainsFunc(group, func(v verdict) bool { return v.direction != 0 }) {
			group = slices.DeleteFunc(group, func(v verdict) bool { return v.direction == 0 })
		}
		verdicts = append(verdicts, group...)
	}
	if len(verdicts) == 0 {
		return verdict{floor: floor}
	}
	winner := slices.MaxFunc(verdicts, func(a, b verdict) int {
		return cmp.Or(cmp.Compare(a.direction, b.direction), cmp.Compare(a.floor, b.floor), cmp.Compare(b.check, a.check))
	})
	if slices.ContainsFunc(readings, func(r reading) bool { return r.err != nil }) {
		winner.floor = max(winner.floor, floor)
	}
	return winner
}

func (p *Policy) judge(r reading, nodes, floor int) verdict {
	wanted, acts := r.check.strategy.want(r.samples, nodes)
	if !acts {
		return verdict{check: r.check.Name, floor: floor}
	}
	v := verdict{check: r.check.Name, direction: cmp.Compare(wanted, nodes), floor: p.clamp(wanted)}
	// A step is taken from the pool's size, which waiting work may have put above the floor and
	// a slow cloud below it. A step down must not raise the floor, nor a step up lower it.
	if t, ok := r.check.strategy.(threshold); ok && t.factor != 0 {
		if v.direction > 0 {
			v.floor = max(v.floor, floor)
		} else {
			v.floor = min(v.floor, floor)
		}
	}
	return v
}

// coolingDown reports whether the last change of the floor still forbids another.
func (p *Policy) coolingDown(s state, now time.Time) bool {
	if s.rose {
		return now.Sub(s.changed) < p.cooldownUp
	}
	return now.Sub(s.changed) < p.cooldown
}
