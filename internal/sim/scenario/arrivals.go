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
