package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// steady is the demand of a workload that the scenario says nothing more about.
type steady int

func (s steady) At(time.Duration) (int, time.Duration) { return int(s), Never }

func peak(demand Demand) (most int) {
	switch d := demand.(type) {
	case steady:
		most = int(d)
	case Wave:
		most = d.Max
	case Steps:
		for _, step := range d {
			most = max(most, step.Replicas)
		}
	}
	return most
}

// demandSpec is one workload's demand as it is written.
type demandSpec struct {
	Workload string `json:"workload"`
	Steps    Steps  `json:"steps"`
	Wave     *Wave  `json:"wave"`
}

// named finds a workload by "namespace/name" or, in the default namespace, by name.
func (s *Scenario) named(name string) (*Workload, error) {
	if !strings.Contains(name, "/") {
		name = "default/" + name
	}
	i, found := slices.BinarySearchFunc(s.Workloads, name, func(w Workload, name string) int { return strings.Compare(w.Name, name) })
	if !found {
		return nil, fmt.Errorf("the manifests have no workload %q", name)
	}
	return &s.Workloads[i], nil
}

// scalable finds a workload whose demand has yet to be given.
func (s *Scenario) scalable(name string) (*Workload, error) {
	load, err := s.named(name)
	if err != nil {
		return nil, err
	}
	if load.Kind == DaemonSet || load.Kind == Pod {
		return nil, fmt.Errorf("%s is a %s, which has no replicas", load.Name, load.Kind)
	}
	if _, untouched := load.Demand.(steady); !untouched {
		return nil, fmt.Errorf("the demand of %s is given twice", load.Name)
	}
	return load, nil
}

func (s *Scenario) setDemand(specs []demandSpec) error {
	for i, spec := range specs {
		load, err := s.scalable(spec.Workload)
		if err == nil {
			load.Demand, err = spec.demand(peak(load.Demand), s.Duration)
		}
		if err != nil {
			return fmt.Errorf("spec.demand[%d]: %w", i, err)
		}
	}
	return nil
}

// demand checks the spec, and fills in what it leaves to the manifest's replicas.
func (spec demandSpec) demand(replicas int, end time.Duration) (Demand, error) {
	if (spec.Wave == nil) == (len(spec.Steps) == 0) {
		return nil, errors.New("needs either steps or a wave")
	}
	if spec.Wave != nil {
		wave := *spec.Wave
		wave.Max = cmp.Or(wave.Max, replicas)
		wave.Period = cmp.Or(wave.Period, Duration(24*time.Hour))
		wave.Every = cmp.Or(wave.Every, Duration(time.Minute))
		if wave.Min < 0 || wave.Min > wave.Max {
			return nil, fmt.Errorf("wave.min must be from 0 to the maximum of %d", wave.Max)
		}
		if wave.Every < Duration(time.Second) {
			return nil, errors.New("wave.every must be at least 1s")
		}
		return wave, nil
	}
	for i, step := range spec.Steps {
		if step.Replicas < 0 {
			return nil, fmt.Errorf("steps[%d].replicas must not be negative", i)
		}
		if time.Duration(step.At) >= end {
			return nil, fmt.Errorf("steps[%d].at is %s, and the scenario ends at %s", i, step.At, end)
		}
		if i > 0 && step.At <= spec.Steps[i-1].At {
			return nil, fmt.Errorf("steps[%d].at must be later than that of the step before", i)
		}
	}
	if spec.Steps[0].At > 0 {
		return append(Steps{{Replicas: replicas}}, spec.Steps...), nil
	}
	return spec.Steps, nil
}

// rolloutSpec is one rollout as it is written.
type rolloutSpec struct {
	Workload string   `json:"workload"`
	At       Duration `json:"at"`
}

func (s *Scenario) setRollouts(specs []rolloutSpec) error {
	for i, spec := range specs {
		load, err := s.named(spec.Workload)
		switch {
		case err != nil:
			return fmt.Errorf("spec.rollouts[%d]: %w", i, err)
		case load.Kind == DaemonSet && len(load.Rollouts) > 0:
			return fmt.Errorf("spec.rollouts[%d]: %s is a DaemonSet, and is rolled out only once", i, load.Name)
		case load.Kind != Deployment && load.Kind != DaemonSet:
			return fmt.Errorf("spec.rollouts[%d]: %s is a %s, and only a Deployment or a DaemonSet is rolled out", i, load.Name, load.Kind)
		case time.Duration(spec.At) >= s.Duration:
			return fmt.Errorf("spec.rollouts[%d]: at is %s, and the scenario ends at %s", i, spec.At, s.Duration)
		}
		load.Rollouts = append(load.Rollouts, spec.At)
	}
	return nil
}
