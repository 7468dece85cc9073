package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/neap/neap/internal/sheet"
)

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
	rows, err := findArrivals(data)
	if err != nil {
		return err
	}
	changes := map[*Workload]map[Duration]int{}
	if err := rows.Each(func(cells []string) error { return s.arrive(rows.Header, cells, changes) }); err != nil {
		return err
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

func findArrivals(data []byte) (*sheet.Sheet, error) {
	rows := sheet.Find(data, strings.ToLower, func(names []string) bool {
		return slices.Contains(names, "workload") && slices.Contains(names, "arrival")
	})
	if rows == nil {
		return nil, fmt.Errorf("no header row; the columns are %s", strings.Join(arrivalColumns, ","))
	}
	for i, name := range rows.Header {
		if name != "" && (!slices.Contains(arrivalColumns, name) || slices.Index(rows.Header, name) != i) {
			return nil, fmt.Errorf("the column %q is unknown or repeated; the columns are %s", name, strings.Join(arrivalColumns, ","))
		}
	}
	return rows, nil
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
