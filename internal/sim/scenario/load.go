package scenario

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/alias"
	"github.com/neap/neap/internal/catalog"
	"github.com/neap/neap/internal/manifest"
)

// maxFileBytes caps a scenario file and a file of arrivals. Larger manifests go in files of their own.
const maxFileBytes = 64 << 20

// document is a Scenario as it is written.
type document struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     spec              `json:"spec"`
}

type spec struct {
	Duration Duration `json:"duration"`
	Seed     uint64   `json:"seed"`
	// Catalog, Manifests and Arrivals are paths, relative to the scenario's folder.
	Catalog      string              `json:"catalog"`
	Manifests    []string            `json:"manifests"`
	Arrivals     string              `json:"arrivals"`
	Cloud        Cloud               `json:"cloud"`
	Timers       map[string]Duration `json:"timers"`
	Orchestrator Orchestrator        `json:"orchestrator"`
	Rollouts     []rolloutSpec       `json:"rollouts"`
	Demand       []demandSpec        `json:"demand"`
	Faults       []Fault             `json:"faults"`
	Random       Random              `json:"random"`
	Expect       Expect              `json:"expect"`
}

// Load reads a scenario file and the files that it names. A catalog that is given takes the place of the file's own.
func Load(path string, machines []cloud.MachineType) (*Scenario, error) {
	data, err := readText(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data, machines)
}

func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if len(data) > maxFileBytes {
		err = fmt.Errorf("%s is larger than the limit of %d MiB", path, maxFileBytes>>20)
	}
	return lineEnd.ReplaceAll(data, []byte("\n")), err
}

var (
	lineEnd      = regexp.MustCompile(`\r\n?`)
	separator    = regexp.MustCompile(`(?m)^---`)
	scenarioKind = regexp.MustCompile(`(?m)(^|^[^#\n]*[{,])\s*["']?kind["']?\s*:\s*["']?Scenario\b`)
)

// Parse is Load for a file that has been read: one Scenario document among any number of manifests.
func Parse(path string, data []byte, machines []cloud.MachineType) (*Scenario, error) {
	own, rest, err := cutScenario(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	doc, err := decode(own)
	if err != nil {
		return nil, fmt.Errorf("%s: Scenario: %w", path, err)
	}
	beside := func(name string) string {
		if filepath.IsAbs(name) {
			return name
		}
		return filepath.Join(filepath.Dir(path), name)
	}

	in := &manifest.Input{}
	if err := in.Add(path, rest); err != nil {
		return nil, err
	}
	for _, name := range doc.Spec.Manifests {
		if err := in.ReadPaths([]string{beside(name)}, nil); err != nil {
			return nil, err
		}
	}
	if machines == nil && doc.Spec.Catalog != "" {
		machines, err = readCatalog(beside(doc.Spec.Catalog))
		if err != nil {
			return nil, err
		}
	} else if machines == nil {
		machines = catalog.Simulated()
	}
	s := &Scenario{
		Name:     cmp.Or(doc.Metadata.Name, strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))),
		Duration: time.Duration(doc.Spec.Duration), Seed: doc.Spec.Seed, Catalog: machines,
		Orchestrator: doc.Spec.Orchestrator, Cloud: doc.Spec.Cloud, Random: doc.Spec.Random, Expect: doc.Spec.Expect,
	}
	if err := s.takeManifests(in); err != nil {
		return nil, err
	}
	if doc.Spec.Arrivals != "" {
		if err := s.readArrivals(beside(doc.Spec.Arrivals)); err != nil {
			return nil, err
		}
	}
	err = errors.Join(
		s.setDemand(doc.Spec.Demand), s.setRollouts(doc.Spec.Rollouts), s.setFaults(doc.Spec.Faults), s.setTimers(doc.Spec.Timers),
		s.check(), s.checkOrchestrator(), s.Expect.check(),
	)
	if err != nil {
		return nil, fmt.Errorf("%s: Scenario: %w", path, err)
	}
	return s, nil
}

// cutScenario takes the Scenario document out of a file. Both parts keep their line numbers.
func cutScenario(data []byte) (own, rest []byte, err error) {
	kinds := scenarioKind.FindAllIndex(data, 2)
	if len(kinds) != 1 {
		return nil, nil, errors.New("a scenario file needs exactly one document with kind: Scenario")
	}
	start := 0
	end := len(data)
	for _, at := range separator.FindAllIndex(data, -1) {
		if at[0] >= kinds[0][1] {
			end = at[0]
			break
		}
		start = at[0]
	}
	blank := func(text []byte) []byte { return bytes.Repeat([]byte("\n"), bytes.Count(text, []byte("\n"))) }
	return slices.Concat(blank(data[:start]), data[start:end]), slices.Concat(data[:start], blank(data[start:end]), data[end:]), nil
}

func decode(text []byte) (*document, error) {
	if err := alias.Check(text); err != nil {
		return nil, err
	}
	data, err := yaml.YAMLToJSONStrict(text)
	if err != nil {
		return nil, err
	}
	doc := &document{Spec: spec{Orchestrator: Kubernetes, Cloud: defaultCloud(), Seed: 1}}
	strict, err := strictjson.UnmarshalStrict(data, doc)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s: cannot be of the type %s", mistyped.Field, mistyped.Value)
	}
	err = errors.Join(append(strict, err)...)
	if err != nil {
		return nil, err
	}
	if want := v1alpha1.GroupVersion.String(); doc.APIVersion != want {
		return nil, fmt.Errorf("apiVersion must be %s, not %q", want, doc.APIVersion)
	}
	if doc.Spec.Duration < Duration(time.Second) {
		return nil, errors.New("spec.duration: is required, such as 2h")
	}
	return doc, nil
}

func readCatalog(path string) ([]cloud.MachineType, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	machines, err := catalog.Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return machines, nil
}

func (s *Scenario) setTimers(timers map[string]Duration) error {
	named := s.Timers.Named()
	for _, name := range slices.Sorted(maps.Keys(timers)) {
		if named[name] == nil {
			return fmt.Errorf("spec.timers: %q is not one of %s", name, strings.Join(slices.Sorted(maps.Keys(named)), ", "))
		}
		*named[name] = time.Duration(timers[name])
		if *named[name] < Quantum {
			return fmt.Errorf("spec.timers.%s: must be at least %s, the step of the virtual clock", name, Quantum)
		}
	}
	return nil
}

func (s *Scenario) check() error {
	const mostPools, mostDrawn = 26, 1000
	switch r := s.Random; {
	case r.Pools < 0 || r.Pools > mostPools:
		return fmt.Errorf("spec.random.pools: must be from 0 to %d", mostPools)
	case min(r.Workloads, r.Faults) < 0 || max(r.Workloads, r.Faults) > mostDrawn:
		return fmt.Errorf("spec.random: workloads and faults must be from 0 to %d", mostDrawn)
	case r.Nomad < 0 || r.Nomad > 1:
		return errors.New("spec.random.nomad: must be from 0 to 1")
	}
	pods := 0
	for _, load := range s.Workloads {
		pods += min(peak(load.Demand), MaxPods+1)
	}
	if pods > MaxPods {
		return fmt.Errorf("the workloads ask for more than the limit of %d pods", MaxPods)
	}
	return nil
}

// checkOrchestrator refuses what the scenario spells out, and its orchestrator would have to ignore.
func (s *Scenario) checkOrchestrator() error {
	if s.Orchestrator != Kubernetes && s.Orchestrator != Nomad {
		return fmt.Errorf("spec.orchestrator: must be %s or %s, not %q", Kubernetes, Nomad, s.Orchestrator)
	}
	if s.Orchestrator == Kubernetes && s.Random.Nomad == 0 {
		return nil
	}
	if _, lost := s.toNomad(); len(lost) > 0 {
		return fmt.Errorf("on Nomad, this cannot be expressed: %s", strings.Join(lost, "; "))
	}
	return nil
}
