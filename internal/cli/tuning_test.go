package cli

import (
	"io"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/neap/neap/internal/model"
)

func parseTuning(args ...string) (*tuningFlags, error) {
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	f := addTuningFlags(flags)
	return f, flags.Parse(args)
}

func TestTuningFlagsBecomeSettings(t *testing.T) {
	f, err := parseTuning("--max-nodes=0", "--max-hourly-cost=40.5", "--max-resources=cpu=1.5, memory=1Ki", "--max-resources=nvidia.com/gpu=2",
		"--min-resources=cpu=1", "--pause-removals", "--timer=scan=1s,hold=2s", "--timer=scan=3s")
	if err != nil {
		t.Fatal(err)
	}
	want := model.DefaultSettings()
	want.Ceiling = model.Limits{Nodes: new(0), HourlyCost: new(40.5), Resources: model.Resources{model.CPU: 1500, model.Memory: 1024, model.GPU: 2}}
	want.Floor = model.Resources{model.CPU: 1000}
	want.Paused = true
	if diff := cmp.Diff(want, f.settings); diff != "" {
		t.Error(diff)
	}
	if f.timers.Scan != 3*time.Second || f.timers.Hold != 2*time.Second {
		t.Errorf("timers: %+v", f.timers)
	}
}

func FuzzTuningLists(f *testing.F) {
	for _, seed := range []string{"scan=1s,hold=2m", "cpu=4000,memory=16Ti", "cpu=1e30", "=", ",", "scan=-1s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if flags, err := parseTuning("--timer=" + text); err == nil {
			for name, timer := range new(flags.timers.WithDefaults()).Named() {
				if *timer <= 0 {
					t.Errorf("%s is %s", name, timer)
				}
			}
		}
		if flags, err := parseTuning("--max-resources=" + text); err == nil {
			for name, amount := range flags.settings.Ceiling.Resources {
				if amount < 0 {
					t.Errorf("%s is %d", name, amount)
				}
			}
		}
	})
}
