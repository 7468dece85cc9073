package cli

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// tuningFlags are the engine's options, and the settings that hold for the whole cluster.
type tuningFlags struct {
	settings   model.Settings
	timers     pace.Timers
	noSteering bool
	seed       uint64
}

func addTuningFlags(flags *pflag.FlagSet) *tuningFlags {
	f := &tuningFlags{settings: model.DefaultSettings()}
	s := &f.settings
	flags.Func("max-nodes", "buy nothing that takes the cluster, owned or not, past this `number` of nodes", func(text string) error {
		nodes, err := strconv.ParseUint(text, 10, 31)
		s.Ceiling.Nodes = new(int(nodes))
		return err
	})
	flags.Func("max-hourly-cost", "buy nothing that takes the bill for all pools past this `amount`", func(text string) error {
		cost, err := strconv.ParseFloat(text, 64)
		s.Ceiling.HourlyCost = &cost
		if err != nil || !(cost >= 0) || math.IsInf(cost, 0) {
			return errors.New("not a number of at least 0")
		}
		return nil
	})
	flags.Func("max-resources", "buy nothing that takes the cluster past these `totals`, such as cpu=4000,memory=16Ti,nvidia.com/gpu=64", resourcesInto(&s.Ceiling.Resources))
	flags.IntVar(&s.FloorNodes, "min-nodes", 0, "remove no node by choice that takes the cluster below this `number`")
	flags.Func("min-resources", "remove no node by choice that takes the cluster below these `totals`", resourcesInto(&s.Floor))
	flags.BoolVar(&s.Paused, "pause-removals", false, "remove no node by choice, in any pool")
	flags.Int32Var(&s.ExpendableBelow, "expendable-below", s.ExpendableBelow, "pods under this `priority` buy nothing and keep no node")
	flags.IntVar(&s.MaxUnreadyNodes, "max-unready-nodes", s.MaxUnreadyNodes, "stop removals while more than this `number` of nodes, and more than --max-unready-percent, are unready")
	flags.IntVar(&s.MaxUnreadyPercent, "max-unready-percent", s.MaxUnreadyPercent, "the `percentage` that goes with --max-unready-nodes")
	flags.DurationVar(&s.UnreadyTime, "unready-time", s.UnreadyTime, "how long an unneeded node stays unready before it is removed")
	flags.BoolVar(&f.noSteering, "no-steering", false, "leave new and evicted pods to the scheduler: hold or taint no node, and patch no pod")
	flags.Uint64Var(&f.seed, "seed", 0, "the `number` that decides what the search for the cheapest machines tries at random")
	flags.Func("timer", "set waiting times, as `name=duration`,...; may be repeated. The defaults, some of which follow another timer, are "+strings.Join(pace.Defaults(), ", "), f.setTimers)
	return f
}

func (f *tuningFlags) check() error {
	switch s := f.settings; {
	case s.FloorNodes < 0 || s.MaxUnreadyNodes < 0 || s.UnreadyTime < 0:
		return errors.New("--min-nodes, --max-unready-nodes and --unready-time cannot be negative")
	case s.MaxUnreadyPercent < 0 || s.MaxUnreadyPercent > 100:
		return errors.New("--max-unready-percent must be from 0 to 100")
	case s.Ceiling.Nodes != nil && s.FloorNodes > *s.Ceiling.Nodes:
		return errors.New("--min-nodes is above --max-nodes")
	}
	return nil
}

func (f *tuningFlags) setTimers(text string) error {
	named := f.timers.Named()
	return eachPair(text, func(name, value string) error {
		timer, known := named[name]
		if !known {
			return fmt.Errorf("there is no such timer; there are %s", strings.Join(slices.Sorted(maps.Keys(named)), ", "))
		}
		duration, err := time.ParseDuration(value)
		if err != nil || duration <= 0 {
			return fmt.Errorf("%q is not a duration above 0, such as 30s", value)
		}
		*timer = duration
		return nil
	})
}

func resourcesInto(into *model.Resources) func(string) error {
	list := corev1.ResourceList{}
	return func(text string) error {
		return eachPair(text, func(name, value string) error {
			amount, err := resource.ParseQuantity(value)
			if err != nil || amount.Sign() < 0 {
				return fmt.Errorf("%q is not a quantity of at least 0, such as 500 or 2Ti", value)
			}
			if !strings.Contains(name, "/") && !strings.HasPrefix(name, corev1.ResourceHugePagesPrefix) &&
				!slices.Contains([]model.Resource{model.CPU, model.Memory, model.Pods, model.EphemeralStorage}, model.Resource(name)) {
				return errors.New("there is no such resource; there are cpu, memory, pods, ephemeral-storage, and those with a domain, such as nvidia.com/gpu")
			}
			list[corev1.ResourceName(name)] = amount
			*into = market.Resources(list)
			return nil
		})
	}
}

// eachPair calls use for each entry of a list such as "a=1,b=2".
func eachPair(text string, use func(name, value string) error) error {
	for pair := range strings.SplitSeq(text, ",") {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("%q is not of the form name=value", pair)
		}
		name = strings.TrimSpace(name)
		if err := use(name, strings.TrimSpace(value)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
