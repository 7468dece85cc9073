package plan

import (
	"maps"
	"slices"

	"github.com/neap/neap/internal/model"
)

// line is pending pods in the order in which the scheduler tries them, with what a plan has made of each.
type line []turn

type turn struct {
	*model.Pod
	// unplaced is nil if the plan has a place for the pod.
	unplaced *model.Unschedulable
}

// refusals says, by name, which pods are to be planned for no more.
type refusals map[string]*model.Blocker

// patientRounds bounds the plans in which a line that was shortened may try again with all the places that it has won.
const patientRounds = 8

// refuseThoseBehind returns the snapshot with further refusals, if the plan spends anything on pods that the
// scheduler will never reach. Otherwise it returns nil.
func refuseThoseBehind(s *model.Snapshot, p *model.Plan, round int) *model.Snapshot {
	refused := nextRefusals(linesOf(s, p), round)
	if len(refused) == 0 {
		return nil
	}
	held := new(*s)
	held.Pending = slices.Clone(s.Pending)
	for i, pod := range s.Pending {
		if blocker := refused[pod.Name]; blocker != nil {
			held.Pending[i] = new(*pod)
			held.Pending[i].Refused = blocker
		}
	}
	return held
}

// nextRefusals goes by the first rule that refuses any pod. Those pods may have used up a limit, so only a plan without
// them shows how far it reaches for the others.
func nextRefusals(lines []line, round int) refusals {
	shortenAgain := func(l line) refusals {
		if !slices.ContainsFunc(l, turn.beyondLimit) {
			return nil
		}
		return l.shorten(round < patientRounds)
	}
	shorten := func(l line) refusals { return l.shorten(true) }
	refused := refusals{}
	for _, rule := range []func(line) refusals{line.behindStuck, shortenAgain, shorten} {
		for _, l := range lines {
			maps.Copy(refused, rule(l))
		}
		if len(refused) > 0 {
			break
		}
	}
	return refused
}

// linesOf leaves out the pods that stand alone.
func linesOf(s *model.Snapshot, p *model.Plan) (lines []line) {
	follower := map[string]*model.Pod{}
	for _, pod := range s.Pending {
		if pod.Behind != "" {
			follower[pod.Behind] = pod
		}
	}
	if len(follower) == 0 {
		return nil
	}
	unplaced := map[string]*model.Unschedulable{}
	for i, u := range p.Unschedulable {
		unplaced[u.Pod] = &p.Unschedulable[i]
	}
	pending := map[string]bool{}
	for _, pod := range s.Pending {
		pending[pod.Name] = true
	}
	for _, pod := range s.Pending {
		if pending[pod.Behind] || follower[pod.Name] == nil {
			continue
		}
		var l line
		for ; pod != nil; pod = follower[pod.Name] {
			l = append(l, turn{pod, unplaced[pod.Name]})
		}
		lines = append(lines, l)
	}
	return lines
}

func (t turn) waits() bool { return t.unplaced != nil }

// stuck reports whether the pod would have no place even if other pods gave up theirs.
func (t turn) stuck() bool {
	return t.Refused != nil || t.waits() && t.unplaced.Reason != model.LimitReached
}

func (t turn) beyondLimit() bool { return t.Refused != nil && t.Refused.Reason == model.LimitReached }

// yields reports whether the pod may take a place that one before it needs.
func (t turn) yields() bool { return !t.Overtakes && !t.stuck() }

// behindStuck refuses the pods behind the first that is stuck. One that is stuck itself keeps its own reason.
func (l line) behindStuck() refusals {
	at := slices.IndexFunc(l, func(t turn) bool { return t.waits() && t.stuck() })
	if at < 0 {
		return nil
	}
	first := l[at].unplaced
	return l[at+1:].refuse(first, "waits behind "+first.Pod+", which the scheduler places first")
}

// served returns the line up to the last pod that has a place, and must wait its turn for it.
func (l line) served() line {
	for i, t := range slices.Backward(l) {
		if t.yields() && !t.waits() {
			return l[:i+1]
		}
	}
	return nil
}

// shorten cuts a line that has a gap, so that the places that it has won go to the pods at its front.
// The first pod that waits is never refused, so no line starves.
func (l line) shorten(patient bool) refusals {
	served := l.served()
	gap := slices.IndexFunc(served, turn.waits)
	if gap < 0 {
		return nil
	}
	keep := gap + 1
	if patient {
		keep = len(slices.DeleteFunc(slices.Clone(served), turn.waits))
	}
	return l[keep:].refuse(l[gap].unplaced, l[gap].unplaced.Detail)
}

func (l line) refuse(cause *model.Unschedulable, detail string) refusals {
	refused := refusals{}
	blocker := &model.Blocker{Reason: cause.Reason, Object: "pod/" + cause.Pod, Detail: detail, Remedy: cause.Remedy}
	for _, t := range l {
		if t.yields() {
			refused[t.Name] = blocker
		}
	}
	return refused
}
