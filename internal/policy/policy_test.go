package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const full = `
scaling "batch" {
  enabled = true
  min     = 1
  max     = 10
  policy {
    cooldown = "2m"
    check "cpu" {
      query = "percentage-allocated_cpu"
      strategy "target-value" { target = 70 }
    }
    target "aws-asg" {
      dry-run                = "false"
      aws_asg_name           = "batch-asg"
      aws_secret_access_key  = "secret"
      node_class             = "batch"
      node_drain_deadline    = "5m"
      node_purge             = true
      node_selector_strategy = "empty_ignore_system"
    }
  }
}`

const fullJSON = `{"scaling": {"batch": {"enabled": true, "min": 1, "max": 10, "policy": {"cooldown": "2m",
  "check": {"cpu": {"query": "percentage-allocated_cpu", "strategy": {"target-value": {"target": 70}}}},
  "target": {"aws-asg": {"aws_asg_name": "batch-asg", "aws_secret_access_key": "secret", "node_class": "batch",
    "node_drain_deadline": "5m", "node_purge": true, "node_selector_strategy": "empty_ignore_system"}}}}}}`

func TestParse(t *testing.T) {
	want := []*Policy{{
		Name: "batch", Min: 1, Max: 10,
		Target: Target{Plugin: "aws-asg", Class: "batch", Group: "batch-asg", DrainDeadline: 5 * time.Minute, Purge: true, Order: "empty_ignore_system"},
		Checks: []Check{{
			Name: "cpu", Source: SourceNomad, Query: "percentage-allocated_cpu", window: time.Minute,
			strategy: targetValue{70, 0.01, stepLimit{maxNodes, maxNodes}},
		}},
		Notes:    []string{"these keys of the target have no effect: aws_secret_access_key"},
		cooldown: 2 * time.Minute, cooldownUp: 2 * time.Minute, interval: 10 * time.Second,
	}}
	for name, text := range map[string]string{
		"plain.hcl":    full,
		"windows.hcl":  "\uFEFF" + strings.ReplaceAll(full, "\n", "\r\n"),
		"policy.json":  fullJSON,
		"a pipe":       fullJSON,
		"policy.nomad": full,
	} {
		got, err := Parse(name, []byte(text))
		if diff := cmp.Diff(File{Policies: want}, got, cmp.AllowUnexported(Policy{}, Check{}, targetValue{}, stepLimit{}, allocatedQuery{})); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, c := range [][3]string{
		{"max     = 10", "", `"max" is required`},
		{"max     = 10", "max = 0", "min is 1 and max 0"},
		{"enabled = true", `type = "clutser"`, `type is "clutser", not one of cluster`},
		{`"2m"`, `lower("2M")`, `no function named "lower"`},
		{"cooldown", "cool_down", `Did you mean "cooldown"`},
		{`"2m"`, `120`, `cooldown is "120"`},
		{"target = 70", `target = "70%"`, `check "cpu": target is "70%"`},
		{"target = 70", "", "needs target"},
		{`"target-value" { target = 70 }`, `"pass-through" { target = 70 }`, "takes no target"},
		{`"target-value" { target = 70 }`, `"threshold" { upper_bound = 70 }`, "exactly one of"},
		{"target-value", "app-sizing", `the strategy "app-sizing"`},
		{"percentage-allocated_cpu", "avg_cpu", `not "avg_cpu"`},
		{"percentage-allocated_cpu", "node_percentage-allocated_cpu/rack=1", `"rack"`},
		{"empty_ignore_system", "random", "node_selector_strategy"},
		{`cooldown = "2m"`, `schedule { start = "0 9 * * *" }`, "either an end or a duration"},
		{`cooldown = "2m"`, "schedule {\nstart = \"0 0 31 2 *\"\nduration = \"1h\"\n}", "never comes"},
		{"10", strings.Repeat("(", 100), "levels of brackets"},
		{full, "", "no scaling block"},
	} {
		if _, err := Parse("p.hcl", []byte(strings.Replace(full, c[0], c[1], 1))); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %q: got %v, want %q", c[1], err, c[2])
		}
	}
}

func TestSchedule(t *testing.T) {
	monday := time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)
	for _, block := range []scheduleBlock{{Start: "0 9 * * 1-5", End: "0 17 * * *"}, {Start: "0 9 * * 1-5", Duration: "8h"}} {
		s := new(reader).schedule(&block)
		for since, want := range map[time.Duration]bool{
			9*time.Hour - time.Second: false, 9 * time.Hour: true, 17*time.Hour - time.Second: true, 17 * time.Hour: false,
			-12 * time.Hour: false, 36 * time.Hour: true,
		} {
			if now := monday.Add(since).In(time.FixedZone("", 5*3600)); s.open(now) != want {
				t.Errorf("%+v at %s: open is %t", block, now.UTC(), !want)
			}
		}
	}
}

func TestStrategies(t *testing.T) {
	for _, c := range []struct {
		name, settings string
		samples        []float64
		nodes          int
		want           string
	}{
		{"target-value", "target=70", []float64{0, 90}, 4, "6"},
		{"target-value", "target=70", []float64{70.5}, 4, "4"},
		{"target-value", "target=0.1", []float64{0.3}, 10, "30"},
		{"target-value", "target=10", []float64{25}, 0, "3"},
		{"target-value", "target=0", []float64{0}, 2, "0"},
		{"target-value", "target=10 max_scale_up=2", []float64{100}, 4, "6"},
		{"target-value", "target=1e-300", []float64{1e300}, 4, "100004"},
		{"pass-through", "max_scale_down=1", []float64{0}, 4, "3"},
		{"pass-through", "", []float64{2.9}, 4, "2"},
		{"fixed-value", "value=7", nil, 4, "7"},
		{"threshold", "lower_bound=5 upper_bound=9 delta=-1 within_bounds_trigger=2", []float64{5, 8}, 4, "3"},
		{"threshold", "lower_bound=5 upper_bound=9 delta=-1 within_bounds_trigger=2", []float64{5, 9}, 4, "nothing"},
		{"threshold", "lower_bound=5 percentage=10", []float64{5, 5, 5, 5, 5}, 10, "11"},
		{"threshold", "lower_bound=5 percentage=10", []float64{5, 5, 5, 5}, 10, "nothing"},
		{"threshold", "upper_bound=1 value=0 within_bounds_trigger=1", []float64{0}, 10, "0"},
	} {
		block := pluginBlock{Name: c.name, Config: map[string]string{}}
		for pair := range strings.FieldsSeq(c.settings) {
			key, value, _ := strings.Cut(pair, "=")
			block.Config[key] = value
		}
		var r reader
		got := "nothing"
		if nodes, acts := r.strategy(block).want(c.samples, c.nodes); acts {
			got = fmt.Sprint(nodes)
		}
		if got != c.want || r.err != nil {
			t.Errorf("%s %s on %v with %d nodes: %s, %v; want %s", c.name, c.settings, c.samples, c.nodes, got, r.err, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("p.hcl", full)
	f.Add("p.json", fullJSON)
	f.Fuzz(func(t *testing.T, name, text string) {
		file, _ := Parse(name, []byte(text))
		for _, p := range file.Policies {
			p.schedule.open(time.Unix(1e9, 0))
			for i := range p.Checks {
				if v := p.decide([]reading{{check: &p.Checks[i], samples: []float64{50}}}, 3, p.Min); v.floor < p.Min || v.floor > p.Max {
					t.Errorf("the floor %d is outside %d to %d", v.floor, p.Min, p.Max)
				}
			}
		}
	})
}
