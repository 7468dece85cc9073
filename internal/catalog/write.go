package catalog

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// Write writes a catalog that Read reads back. Optional columns appear only if some row needs them.
func Write(w io.Writer, types []cloud.MachineType) error {
	header := []string{colName, colArch, colCPU, colMemory, colGPU, colPods, colZone, colCapacityType, colPrice}
	var rows []map[string]string
	extra := map[string]bool{}
	for _, machine := range types {
		for _, offering := range machine.Offerings {
			cells := cellsOf(machine, offering)
			for column, cell := range cells {
				// No such text is a legal label value, and a spreadsheet would run it as a formula.
				if strings.IndexAny(cell, "=+-@\t\r") == 0 {
					return fmt.Errorf("%q, column %s: %q is not a legal value", machine.Name, column, cell)
				}
				if !slices.Contains(header, column) {
					extra[column] = true
				}
			}
			rows = append(rows, cells)
		}
	}
	header = append(header, slices.Sorted(maps.Keys(extra))...)
	records := [][]string{header}
	for _, cells := range rows {
		record := make([]string, len(header))
		for i, column := range header {
			record[i] = cells[column]
		}
		records = append(records, record)
	}
	return csv.NewWriter(w).WriteAll(records)
}

func cellsOf(machine cloud.MachineType, offering cloud.Offering) map[string]string {
	number := func(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }
	cells := map[string]string{
		colName:         machine.Name,
		colArch:         cmp.Or(machine.Labels[model.LabelArch], "amd64"),
		colCPU:          number(float64(machine.Allocatable.Cpu().MilliValue()) / 1000),
		colMemory:       number(float64(machine.Allocatable.Memory().Value()) / (1 << 20)),
		colGPU:          "0",
		colZone:         offering.Zone,
		colCapacityType: string(cmp.Or(offering.CapacityType, cloud.OnDemand)),
		colPrice:        number(offering.Price),
	}
	if offering.Available != nil {
		cells[colAvailable] = strconv.Itoa(*offering.Available)
	}
	for name, quantity := range machine.Allocatable {
		switch name {
		case corev1.ResourceCPU, corev1.ResourceMemory:
		case gpu:
			cells[colGPU] = number(float64(quantity.Value()))
		case corev1.ResourcePods:
			cells[colPods] = number(float64(quantity.Value()))
		case corev1.ResourceEphemeralStorage:
			cells[colStorage] = number(float64(quantity.Value()) / (1 << 20))
		default:
			cells[resourcePrefix+string(name)] = quantity.String()
		}
	}
	for _, labels := range []map[string]string{machine.Labels, offering.Labels} {
		for key, value := range labels {
			if key != model.LabelArch {
				cells[labelPrefix+key] = value
			}
		}
	}
	return cells
}
