package scenario

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/neap/neap/internal/catalog"
)

const web = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, resources: {requests: {cpu: 1}}}]}}
`

var machines = catalog.Simulated()

func file(spec string) string {
	return web + "---\napiVersion: neap.dev/v1alpha1\nkind: Scenario\nspec: {" + spec + "}\n"
}

func parse(tb testing.TB, spec string) *Scenario {
	tb.Helper()
	s, err := Parse("test.yaml", []byte(file(spec)), machines)
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

func replicas(s *Scenario, minutes ...time.Duration) []int {
	var counts []int
	for _, at := range minutes {
		count, _ := s.Workloads[0].Demand.At(at * time.Minute)
		counts = append(counts, count)
	}
	return counts
}

func TestDemand(t *testing.T) {
	for demand, want := range map[string][]int{
		"": {4, 4, 4, 4},
		"{workload: web, steps: [{at: 10m, replicas: 9}, {at: 30m, replicas: 0}]}": {4, 9, 9, 0},
		"{workload: default/web, wave: {min: 2, peak: 20m, period: 40m}}":          {2, 3, 4, 3},
		"{workload: web, wave: {max: 8, period: 40m, every: 20m}}":                 {8, 8, 0, 0},
	} {
		if got := replicas(parse(t, "duration: 1h, demand: ["+demand+"]"), 0, 10, 20, 30); !cmp.Equal(got, want) {
			t.Errorf("%s gives %v, want %v", demand, got, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		web:                                   "exactly one document with kind: Scenario",
		file(""):                              "spec.duration: is required",
		file("duration: 1d"):                  `"1d" is not a length of time`,
		file("duration: 60"):                  "spec.duration",
		file("duration: 1h, fault: []"):       `unknown field "spec.fault"`,
		file("duration: 1h, duration: 2h"):    "line 11",
		file("duration: 1h, timers: {x: 1s}"): `"x" is not one of`,
		file("duration: 1h, demand: [{workload: wbe, wave: {}}]"):                       `no workload "default/wbe"`,
		file("duration: 1h, demand: [{workload: web}]"):                                 "either steps or a wave",
		file("duration: 1h, demand: [{workload: web, wave: {min: 5}}]"):                 "wave.min",
		file("duration: 1h, demand: [{workload: web, steps: [{at: 2h}]}]"):              "ends at 1h",
		file("duration: 1h, demand: [{workload: web, wave: {max: 2000000000}}]"):        "more than the limit",
		file("duration: 1h, faults: [{kind: Meteor}]"):                                  `spec.faults[0]: kind "Meteor"`,
		file("duration: 1h, faults: [{kind: StaleView, rate: 0.5}]"):                    "takes no rate",
		file("duration: 1h, faults: [{kind: ZoneOutage, zone: mars}]"):                  "match nothing in the catalog",
		strings.Replace(file("duration: 1h"), "replicas: 4", "replicas: 2000000000", 1): "more than the limit",
	} {
		if _, err := Parse("test.yaml", []byte(text), machines); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "test.yaml") {
			t.Errorf("got %v, want the file's name and %q", err, want)
		}
	}
}

func TestArrivals(t *testing.T) {
	for _, text := range []string{
		"workload,arrival,departure,count\nweb,0,20m,2\nweb,600,,\n",
		"Export of the queue\n\nCount; Workload; Arrival; Departure\n2;default/web;0s;1200\n;;;\n1;web;10M;\n",
		"workload,arrival,departure,count\nweb,0.0,1200.0,2.0\nweb,600.0,,\n",
		"workload\tarrival\tdeparture\nweb\t0\t20m\nweb\t0\t20m\nweb\t10m\n",
	} {
		s := parse(t, "duration: 1h")
		if err := s.parseArrivals([]byte(text)); err != nil {
			t.Errorf("%q: %v", text, err)
		} else if got := replicas(s, 0, 10, 20); !cmp.Equal(got, []int{2, 3, 1}) {
			t.Errorf("%q gives %v", text, got)
		}
	}
	for text, want := range map[string]string{
		"web,0\n":                               "no header row",
		"workload,arrival,cpu\n":                `"cpu" is unknown`,
		"workload,arrival\nweb,1.200\n":         "line 2: arrival",
		"workload,arrival\nweb,1,200\n":         "3 cells under 2 columns",
		"workload,arrival,departure\nweb,9,1\n": "before the arrival",
	} {
		if err := parse(t, "duration: 1h").parseArrivals([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestOtherPoolsMeetTheSameDemandAndFaults(t *testing.T) {
	s := parse(t, "duration: 1h, random: {pools: 3, workloads: 8, faults: 10}")
	other, err := s.WithPools("../../../scenarios/pools/when-empty.yaml")
	if err != nil {
		t.Fatal(err)
	}
	first := s.Draw(7)
	second := other.Draw(7)
	if len(first.Faults) < 5 || !reflect.DeepEqual(first.Faults, second.Faults) || !reflect.DeepEqual(first.Workloads, second.Workloads) {
		t.Error("the two configurations were given different demand or faults")
	}
	if len(second.Pools) != 1 || len(second.Groups) != 0 || second.Pools[0].Name != "general" {
		t.Errorf("the other pools are %v", second.Pools)
	}
}

func FuzzScenario(f *testing.F) {
	f.Add(file("duration: 1h, faults: [{kind: Crash}], demand: [{workload: web, wave: {}}], random: {pools: 1, workloads: 2, faults: 2}"))
	f.Add(`{"apiVersion": "neap.dev/v1alpha1", "kind": "Scenario", "spec": {"duration": "1s"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		// These fields name files, which a fuzzer has no business opening.
		if own, _, err := cutScenario([]byte(text)); err == nil {
			if doc, err := decode(own); err == nil && (len(doc.Spec.Manifests) > 0 || doc.Spec.Arrivals != "") {
				t.Skip()
			}
		}
		if s, err := Parse("test.yaml", []byte(text), machines); err == nil {
			checkDemand(t, s.Draw(1))
		}
	})
}

func FuzzArrivals(f *testing.F) {
	f.Add("workload,arrival,departure,count\nweb,0,20m,2\n")
	base := parse(f, "duration: 1h")
	f.Fuzz(func(t *testing.T, text string) {
		s := *base
		s.Workloads = []Workload{base.Workloads[0]}
		if s.parseArrivals([]byte(text)) == nil {
			checkDemand(t, &s)
		}
	})
}

func checkDemand(t *testing.T, s *Scenario) {
	for _, load := range s.Workloads {
		for at, steps := time.Duration(0), 0; load.Demand != nil && at < s.Duration && steps < 100; steps++ {
			count, next := load.Demand.At(at)
			if count < 0 || next <= at {
				t.Fatalf("%s has %d replicas at %s, until %s", load.Name, count, at, next)
			}
			at = next
		}
	}
}

func TestWhatAnOrchestratorLacksIsRefused(t *testing.T) {
	for spec, want := range map[string]string{
		"orchestrator: Swarm":                                "must be Kubernetes or Nomad",
		"orchestrator: Nomad, faults: [{kind: TaintedJoin}]": "has the fault TaintedJoin",
		"random: {nomad: 0.5}, faults: [{kind: ReusedName}]": "has the fault ReusedName",
		"random: {nomad: 2}":                                 "from 0 to 1",
		"rollouts: [{workload: web, at: 2h}]":                "the scenario ends at",
		"rollouts: [{workload: nobody}]":                     "no workload",
	} {
		if _, err := Parse("test.yaml", []byte(file("duration: 1h, "+spec)), machines); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", spec, err, want)
		}
	}
}

func TestSeedsDrawEveryKindOfWork(t *testing.T) {
	s := parse(t, "duration: 30m, random: {pools: 3, workloads: 8, faults: 10, nomad: 0.25}")
	drawn := map[string]bool{}
	for seed := range uint64(50) {
		d := s.Draw(seed + 1)
		drawn[string(d.Orchestrator)] = true
		for _, load := range d.Workloads {
			steps, _ := load.Demand.(Steps)
			for kind, is := range map[string]bool{
				load.Name: true, "rollout": len(load.Rollouts) > 0, "cron": len(steps) > 5, "limit": load.Shape.MemoryLimit > 0,
				"preference": len(load.Shape.Preferences) > 0, "tolerant": !load.Shape.Daemon && reflect.DeepEqual(load.Shape.Tolerations, tolerateAll),
			} {
				drawn[kind] = drawn[kind] || is
			}
		}
	}
	for _, kind := range strings.Fields("Kubernetes Nomad rollout cron limit preference tolerant tenant/large-daemon-0 tenant/gateway tenant/giant tenant/refused tenant/frozen") {
		if !drawn[kind] {
			t.Errorf("no seed drew %s", kind)
		}
	}
}
