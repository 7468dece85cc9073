// Package catalog reads and writes machine catalogs as CSV, and makes the simulated one.
package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/sheet"
)

// MaxBytes is the size past which a catalog is refused.
const MaxBytes = 32 << 20

// The columns.
const (
	colName         = "name"
	colArch         = "arch"
	colCPU          = "cpu"
	colMemory       = "memory_mib"
	colGPU          = "gpu"
	colPods         = "max_pods"
	colZone         = "zone"
	colCapacityType = "capacity_type"
	colPrice        = "price"
	colAvailable    = "available"
	colStorage      = "ephemeral_storage_mib"
	labelPrefix     = "label:"
	resourcePrefix  = "resource:"
)

var (
	required = []string{colName, colArch, colCPU, colMemory, colPods, colZone, colPrice}
	optional = []string{colGPU, colCapacityType, colAvailable, colStorage}
	// remarks are for people. Any other unknown column is refused, as it may be a misspelt one.
	remarks = []string{"comment", "comments", "description", "note", "notes", "remark", "remarks"}
)

// Read parses a catalog with one row for each offering. Machine types keep the order of the file.
func Read(r io.Reader) ([]cloud.MachineType, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("the catalog is larger than the limit of %d MiB", MaxBytes>>20)
	}
	if !bytes.Contains(data, []byte("\n")) {
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	rows := sheet.Find(data, columnName, isHeader)
	if rows == nil {
		return nil, fmt.Errorf("no header row; the catalog needs the columns %s", strings.Join(required, ","))
	}
	if err := checkHeader(rows.Header); err != nil {
		return nil, err
	}
	var catalog builder
	err = rows.Each(func(cells []string) error {
		machine, err := parseRow(rows.Header, cells, rows.Separator() == ';')
		if err != nil {
			return err
		}
		return catalog.add(machine)
	})
	if err != nil {
		return nil, err
	}
	if len(catalog.types) == 0 {
		return nil, errors.New("the catalog has a header but no rows")
	}
	types := catalog.finish()
	LabelByName(types)
	return types, nil
}

// isHeader asks for several known columns, as a title may well have one of their names.
func isHeader(names []string) bool {
	known := 0
	for _, name := range names {
		if slices.Contains(required, name) {
			known++
		}
	}
	return known >= 2
}

func columnName(cell string) string {
	if prefix, key, ok := strings.Cut(cell, ":"); ok {
		return strings.ToLower(strings.TrimSpace(prefix)) + ":" + strings.TrimSpace(key)
	}
	return strings.ToLower(strings.NewReplacer(" ", "_", "-", "_").Replace(cell))
}

func checkHeader(header []string) error {
	seen := map[string]bool{}
	for _, column := range header {
		_, key, _ := strings.Cut(column, ":")
		switch {
		case column == "" || slices.Contains(remarks, column):
		case seen[column]:
			return fmt.Errorf("the column %q appears twice", column)
		case strings.HasPrefix(column, labelPrefix), strings.HasPrefix(column, resourcePrefix):
			if problems := validation.IsQualifiedName(key); len(problems) > 0 {
				return fmt.Errorf("column %q: %s", column, problems[0])
			}
		case !slices.Contains(required, column) && !slices.Contains(optional, column):
			return fmt.Errorf("unknown column %q; the columns are %s, label:KEY, resource:NAME and notes",
				column, strings.Join(slices.Concat(required, optional), ", "))
		}
		seen[column] = true
	}
	for _, column := range required {
		if !seen[column] {
			return fmt.Errorf("the column %q is missing", column)
		}
	}
	return nil
}

// builder gathers rows into machine types.
type builder struct {
	types     []cloud.MachineType
	byName    map[string]int
	offerings map[cloud.Choice]cloud.Offering
}

func (b *builder) add(row cloud.MachineType) error {
	if b.byName == nil {
		b.byName = map[string]int{}
		b.offerings = map[cloud.Choice]cloud.Offering{}
	}
	offering := row.Offerings[0]
	choice := cloud.Choice{MachineType: row.Name, Zone: offering.Zone, CapacityType: offering.CapacityType}
	earlier, repeated := b.offerings[choice]
	b.offerings[choice] = offering
	i, known := b.byName[row.Name]
	switch {
	case !known:
		b.byName[row.Name] = len(b.types)
		b.types = append(b.types, row)
	case !maps.Equal(b.types[i].Labels, row.Labels) || !sameResources(b.types[i].Allocatable, row.Allocatable):
		return fmt.Errorf("%s has another architecture or size than in an earlier row", row.Name)
	case !repeated:
		b.types[i].Offerings = append(b.types[i].Offerings, offering)
	case !equality.Semantic.DeepEqual(earlier, offering):
		return fmt.Errorf("%s (%s, %s) is listed in an earlier row on other terms", row.Name, offering.Zone, offering.CapacityType)
	}
	return nil
}

// finish moves the labels that all of a type's offerings share to the type.
func (b *builder) finish() []cloud.MachineType {
	for _, machine := range b.types {
		for key, value := range machine.Offerings[0].Labels {
			if slices.ContainsFunc(machine.Offerings, func(o cloud.Offering) bool { return o.Labels[key] != value }) {
				continue
			}
			machine.Labels[key] = value
			for i := range machine.Offerings {
				offering := &machine.Offerings[i]
				delete(offering.Labels, key)
				if len(offering.Labels) == 0 {
					offering.Labels = nil
				}
			}
		}
	}
	return b.types
}
