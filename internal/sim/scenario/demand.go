package scenario

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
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

func (s *Scenario) readArrivals(path string) error {
	data, err := readText(path)
	if err != nil {
		return err
	}
	if err := s.parseArrivals(data); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

var arrivalColumns = []string{"workload", "arrival", "departure", "count"}

// parseArrivals sets the demand of each workload that the rows name to the pods present at each time.
func (s *Scenario) parseArrivals(data []byte) error {
	rows, header, err := arrivalsHeader(data)
	if err != nil {
		return err
	}
	changes := map[*Workload]map[Duration]int{}
	for {
		cells, err := rows.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if strings.TrimSpace(strings.Join(cells, "")) == "" {
			continue
		}
		if err := s.arrive(header, cells, changes); err != nil {
			line, _ := rows.FieldPos(0)
			return fmt.Errorf("line %d: %w", line, err)
		}
	}
	if len(changes) == 0 {
		return errors.New("there is a header but no rows")
	}
	for load, byTime := range changes {
		var steps Steps
		present := 0
		for _, at := range slices.Sorted(maps.Keys(byTime)) {
			present += byTime[at]
			steps = append(steps, Step{At: at, Replicas: present})
		}
		load.Demand = steps
	}
	return nil
}

// arrivalsHeader passes over titles to the header, under any of the separators that spreadsheets write.
func arrivalsHeader(data []byte) (*csv.Reader, []string, error) {
	const maxTitleRows = 20
	for _, comma := range ",;\t|" {
		rows := csv.NewReader(bytes.NewReader(data))
		rows.Comma = comma
		rows.Comment = '#'
		rows.FieldsPerRecord = -1
		rows.TrimLeadingSpace = comma != '\t'
		for range maxTitleRows {
			header, _ := rows.Read() // A title need not be well-formed.
			for i, name := range header {
				header[i] = strings.ToLower(strings.TrimSpace(name))
			}
			if !slices.Contains(header, "workload") || !slices.Contains(header, "arrival") {
				continue
			}
			for i, name := range header {
				if name != "" && (!slices.Contains(arrivalColumns, name) || slices.Index(header, name) != i) {
					return nil, nil, fmt.Errorf("the column %q is unknown or repeated; the columns are %s", name, strings.Join(arrivalColumns, ","))
				}
			}
			return rows, header, nil
		}
	}
	return nil, nil, fmt.Errorf("no header row; the columns are %s", strings.Join(arrivalColumns, ","))
}

func (s *Scenario) arrive(header, cells []string, changes map[*Workload]map[Duration]int) error {
	row := map[string]string{}
	for i, cell := range cells {
		cell = strings.TrimSpace(cell)
		if i < len(header) {
			row[header[i]] = cell
		} else if cell != "" {
			return fmt.Errorf("%d cells under %d columns", len(cells), len(header))
		}
	}
	load, err := s.scalable(row["workload"])
	if err != nil {
		return err
	}
	// Tools write 10.0 in a column that has empty cells. 1.000 may mean a thousand, and is refused.
	count, err := strconv.Atoi(strings.TrimSuffix(cmp.Or(row["count"], "1"), ".0"))
	if err != nil || count < 0 || count > MaxPods {
		return fmt.Errorf("count: %q is not a whole number from 0 to %d", row["count"], MaxPods)
	}
	arrival, err := parseOffset(row["arrival"])
	if err != nil {
		return fmt.Errorf("arrival: %w", err)
	}
	if changes[load] == nil {
		changes[load] = map[Duration]int{}
	}
	changes[load][arrival] += count
	if row["departure"] == "" {
		return nil
	}
	departure, err := parseOffset(row["departure"])
	if err != nil {
		return fmt.Errorf("departure: %w", err)
	}
	if departure < arrival {
		return fmt.Errorf("the departure at %s is before the arrival at %s", departure, arrival)
	}
	changes[load][departure] -= count
	return nil
}

// parseOffset reads a time since the start: whole seconds, or a length such as 1h30m. A bare
// number with a point is refused, as 1.200 may be twelve hundred.
func parseOffset(cell string) (Duration, error) {
	if _, err := strconv.Atoi(strings.TrimSuffix(cell, ".0")); err == nil {
		cell += "s"
	}
	var offset Duration
	err := offset.UnmarshalText([]byte(strings.ToLower(cell)))
	return offset, err
}
