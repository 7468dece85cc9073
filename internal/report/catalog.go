package report

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// Catalog gives each machine type one row, with its allocatable size and its lowest hourly prices.
func Catalog(types []cloud.MachineType) string {
	var rows [][]string
	for _, t := range types {
		zones := map[string]bool{}
		prices := map[cloud.CapacityType][]float64{}
		for _, offering := range t.Offerings {
			kind := cmp.Or(offering.CapacityType, cloud.OnDemand)
			zones[offering.Zone] = true
			prices[kind] = append(prices[kind], offering.Price)
		}
		amount := func(name model.Resource, unit float64, decimals int) string {
			if quantity, ok := t.Allocatable[corev1.ResourceName(name)]; ok {
				return strconv.FormatFloat(quantity.AsApproximateFloat64()/unit, 'f', decimals, 64)
			}
			return "-"
		}
		row := []string{
			t.Name, t.Labels[model.LabelArch], amount(model.CPU, 1, 2), amount(model.Memory, 1<<30, 1),
			amount(model.GPU, 1, 0), amount(model.Pods, 1, 0), strconv.Itoa(len(zones)),
		}
		for _, kind := range []cloud.CapacityType{cloud.OnDemand, cloud.Spot, cloud.Reserved} {
			if len(prices[kind]) == 0 {
				row = append(row, "-")
			} else {
				row = append(row, money(slices.Min(prices[kind]), 4))
			}
		}
		rows = append(rows, row)
	}
	var p page
	p.table([]string{"TYPE", "ARCH", ">CPUS", ">MEMORY GIB", ">GPUS", ">PODS", ">ZONES", ">ON-DEMAND", ">SPOT", ">RESERVED"}, rows)
	return p.String()
}
