package sim

import (
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/sim/scenario"
)

const scenarios = "../../scenarios"

func load(tb testing.TB, name string) *scenario.Scenario {
	tb.Helper()
	s, err := scenario.Load(filepath.Join(scenarios, name), nil)
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

func run(tb testing.TB, s *scenario.Scenario, options Options) *Result {
	tb.Helper()
	result, err := Run(tb.Context(), s, options)
	if err != nil {
		tb.Fatal(err)
	}
	return result
}

func mustPass(tb testing.TB, result *Result) {
	tb.Helper()
	if !result.Passed() || result.Leaked+result.PlaceableAtEnd > 0 {
		tb.Errorf("seed %d: violations %v, unmet %q, %d leaked, %d placeable pods pending",
			result.Seed, result.Violations, result.Unmet, result.Leaked, result.PlaceableAtEnd)
	}
}

// long are the scenarios that benchmarks run instead.
var long = []string{"daily-wave.yaml", "thousand-nodes.yaml"}

func TestShippedScenarios(t *testing.T) {
	t.Parallel()
	for _, pattern := range []string{"*.yaml", "bugs/*.yaml"} {
		paths, _ := filepath.Glob(filepath.Join(scenarios, pattern))
		if len(paths) == 0 {
			t.Errorf("no scenario matches %s", pattern)
		}
		for _, path := range paths {
			name, _ := filepath.Rel(scenarios, path)
			if slices.Contains(long, name) {
				continue
			}
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				s := load(t, name)
				mustPass(t, run(t, s, Options{Seed: s.Seed}))
			})
		}
	}
}

func TestChaos(t *testing.T) {
	t.Parallel()
	results, err := Sweep(t.Context(), load(t, "chaos.yaml"), 1, 50, nil)
	if err != nil {
		t.Fatal(err)
	}
	missing := scenario.FaultKinds()
	for _, result := range results {
		mustPass(t, result)
		for _, fault := range result.Faults {
			missing = without(missing, fault.Kind)
		}
	}
	if len(missing) > 0 {
		t.Errorf("no seed drew %v", missing)
	}
}

func TestASeedRepeats(t *testing.T) {
	t.Parallel()
	s := load(t, "chaos.yaml")
	seen := map[string]bool{}
	for seed := range uint64(3) {
		var trace strings.Builder
		first := run(t, s, Options{Seed: seed})
		again := run(t, s, Options{Seed: seed, Trace: &trace})
		if first.TraceHash != again.TraceHash || first.Cost != again.Cost || trace.Len() == 0 {
			t.Errorf("seed %d gave %s and then %s", seed, first.TraceHash, again.TraceHash)
		}
		if seen[first.TraceHash] {
			t.Errorf("seed %d gave the trace of another", seed)
		}
		seen[first.TraceHash] = true
	}
}

func TestDailyWaveIsAsStated(t *testing.T) {
	s := load(t, "daily-wave.yaml")
	var totals []int
	sizes := map[[2]int64]bool{}
	peaks := map[scenario.Duration]bool{}
	for at := time.Duration(0); at < s.Duration; at += time.Minute {
		total := 0
		for _, load := range s.Workloads {
			if wave, ok := load.Demand.(scenario.Wave); ok {
				replicas, _ := wave.At(at)
				total += replicas
				sizes[[2]int64{load.Shape.Requests["cpu"], load.Shape.Requests["memory"]}] = true
				peaks[wave.Peak] = true
			}
		}
		totals = append(totals, total)
	}
	if top, bottom := slices.Max(totals), slices.Min(totals); top != 2000 || bottom != 600 || len(sizes) != 40 || len(peaks) != 40 {
		t.Errorf("%d pods at the top and %d at the bottom, of %d sizes with %d peaks", top, bottom, len(sizes), len(peaks))
	}
	if s.Duration != 24*time.Hour || s.Cloud.Boot != scenario.Duration(90*time.Second) || !reflect.ValueOf(s.Pools[0].Spec.Disruption).IsZero() || !reflect.ValueOf(s.Timers).IsZero() {
		t.Error("it is not a day with 90 s boots and default settings")
	}
}

func benchmarkScenario(b *testing.B, name string) {
	s := load(b, name)
	var result *Result
	for b.Loop() {
		result = run(b, s, Options{Seed: s.Seed})
	}
	b.ReportMetric(result.OverBoundPercent(), "%over-bound")
	b.ReportMetric(result.WaitP99, "p99-wait-s")
	b.ReportMetric(float64(result.PeakNodes), "peak-nodes")
	b.ReportMetric(float64(result.Evictions), "evictions")
	mustPass(b, result)
}

func BenchmarkDailyWave(b *testing.B)       { benchmarkScenario(b, "daily-wave.yaml") }
func BenchmarkThousandNodeDay(b *testing.B) { benchmarkScenario(b, "thousand-nodes.yaml") }

func BenchmarkChaosSeed(b *testing.B) {
	s := load(b, "chaos.yaml")
	for seed := uint64(1); b.Loop(); seed++ {
		run(b, s, Options{Seed: seed})
	}
}
