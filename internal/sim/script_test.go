package sim

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/neap/neap/internal/sim/scenario"
)

// twoScaleUps has one machine launched at the start, and another after five minutes.
func twoScaleUps(t *testing.T, spec string) *scenario.Scenario {
	t.Helper()
	const demand = "demand: [{workload: web, steps: [{at: 5m, replicas: 2}]}], "
	return small(t, demand+spec, poolOf(""), deployment("web", 1, "1500m", ""))
}

func TestExpectedLinesAreCounted(t *testing.T) {
	t.Parallel()
	result := run(t, twoScaleUps(t, `expect: {trace: [
		{line: Launched std-2, min: 2, max: 2}, {line: Launched, max: 1, before: 5m}, {line: DisruptionBlocked NoPlaceToMovePods},
		{line: Launched, max: 1}, {line: Launched, min: 2, before: 5m}, {line: Launched std-8}, {line: Launch}]}`), Options{Seed: 1})
	want := []string{
		`max of "Launched" is 1, but the run had 2`,
		`min of "Launched" before 5m0s is 2, but the run had 1`,
		`min of "Launched std-8" is 1, but the run had 0`,
		`min of "Launch" is 1, but the run had 0`,
	}
	if !slices.Equal(result.Unmet, want) {
		t.Errorf("the unmet expectations are %q, want %q", result.Unmet, want)
	}
}

func TestAFaultWaitsForItsLine(t *testing.T) {
	t.Parallel()
	s := twoScaleUps(t, `faults: [{kind: Crash, at: 1m, when: launch, for: 1s, rate: 1}, {kind: NewImage, when: evict}],
		expect: {trace: [{line: stop crashed, max: 1}]}`)
	result := run(t, s, Options{Seed: 1})
	if want := []string{`fault NewImage waited for "evict", which did not come in time`}; !slices.Equal(result.Unmet, want) {
		t.Errorf("the unmet expectations are %q, want %q", result.Unmet, want)
	}
	crash := result.Faults[slices.IndexFunc(result.Faults, func(f scenario.Fault) bool { return f.Kind == scenario.Crash })]
	if at := time.Duration(crash.At); at < 5*time.Minute || at > 6*time.Minute {
		t.Errorf("the crash began at %s, and not with the second launch", at)
	}
	if at := time.Duration(s.Faults[0].At); at != time.Minute {
		t.Errorf("the run moved the scenario's own fault to %s", at)
	}
}

// A drawn scenario changes with the drawing, and then no longer reaches its bug.
func TestBugsAreSpeltOut(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(scenarios, "bugs", "*.yaml"))
	for _, path := range paths {
		name := filepath.Join("bugs", filepath.Base(path))
		if s := load(t, name); s.Random != (scenario.Random{}) {
			t.Errorf("%s is drawn from its seed: give it pools, workloads and faults of its own", name)
		}
	}
}
