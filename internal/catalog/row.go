package catalog

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

const gpu = corev1.ResourceName(model.GPU)

// row is a machine type with one offering, being filled in from its cells.
type row struct {
	cloud.MachineType
	offering cloud.Offering
	// decimalComma is set where the separator is a semicolon, as locales with such a comma write it.
	decimalComma bool
}

func parseRow(header, cells []string, decimalComma bool) (cloud.MachineType, error) {
	r := row{decimalComma: decimalComma}
	r.Labels = map[string]string{}
	r.Allocatable = corev1.ResourceList{}
	r.offering.CapacityType = cloud.OnDemand
	for i := range max(len(header), len(cells)) {
		var column, cell string
		if i < len(header) {
			column = header[i]
		}
		if i < len(cells) {
			cell = strings.TrimSpace(cells[i])
		}
		if column == "" && cell != "" {
			return r.MachineType, fmt.Errorf("cell %d, %q, is under no column of the header; write decimals with a point", i+1, cell)
		}
		if err := r.set(column, cell); err != nil {
			return r.MachineType, fmt.Errorf("column %s: %w", column, err)
		}
	}
	r.Offerings = []cloud.Offering{r.offering}
	return r.MachineType, nil
}

func (r *row) set(column, cell string) (err error) {
	if cell == "" {
		switch column {
		case colName, colArch, colCPU, colMemory, colZone, colPrice:
			return errors.New("is empty")
		}
		return nil
	}
	switch column {
	case colName:
		r.Name, err = labelValue(cell)
	case colArch:
		r.Labels[model.LabelArch], err = labelValue(architectures.Replace(strings.ToLower(cell)))
	case colZone:
		r.offering.Zone, err = labelValue(cell)
	case colCapacityType:
		r.offering.CapacityType, err = capacityType(cell)
	case colPrice:
		r.offering.Price, err = r.decimal(strings.TrimSpace(strings.TrimPrefix(cell, "$")))
	case colAvailable:
		var n int64
		n, err = r.whole(cell)
		r.offering.Available = new(int(n))
	case colCPU:
		var cores float64
		cores, err = r.decimal(cell)
		r.Allocatable[corev1.ResourceCPU] = *resource.NewMilliQuantity(int64(math.Round(cores*1000)), resource.DecimalSI)
	case colMemory:
		r.Allocatable[corev1.ResourceMemory], err = r.mebibytes(cell)
	case colStorage:
		r.Allocatable[corev1.ResourceEphemeralStorage], err = r.mebibytes(cell)
	case colPods:
		r.Allocatable[corev1.ResourcePods], err = r.count(cell)
	case colGPU:
		var gpus resource.Quantity
		gpus, err = r.count(cell)
		if !gpus.IsZero() {
			r.Allocatable[gpu] = gpus
		}
	default:
		if !slices.Contains(remarks, column) {
			err = r.setExtra(column, cell)
		}
	}
	return err
}

var plainQuantity = regexp.MustCompile(`^[0-9]{1,15}(\.[0-9]{1,3})?(m|k|[MGT]|[KMGT]i)?$`)

func (r *row) setExtra(column, cell string) (err error) {
	if key, ok := strings.CutPrefix(column, labelPrefix); ok {
		if r.offering.Labels == nil {
			r.offering.Labels = map[string]string{}
		}
		// A spreadsheet takes these words for its own constants.
		if cell == "TRUE" || cell == "FALSE" {
			cell = strings.ToLower(cell)
		}
		r.offering.Labels[key], err = labelValue(cell)
		return err
	}
	if !plainQuantity.MatchString(cell) {
		return fmt.Errorf("%q is not a quantity such as 2 or 4Gi", cell)
	}
	r.Allocatable[corev1.ResourceName(strings.TrimPrefix(column, resourcePrefix))], err = resource.ParseQuantity(cell)
	return err
}

var architectures = strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64")

func labelValue(cell string) (string, error) {
	if len(validation.IsValidLabelValue(cell)) > 0 {
		return "", fmt.Errorf("%q cannot be a label's value: use up to 63 letters, digits, and inner '-', '_' or '.'", cell)
	}
	return cell, nil
}

func capacityType(cell string) (cloud.CapacityType, error) {
	switch strings.ToLower(cell) {
	case "on-demand", "on_demand", "on demand", "ondemand":
		return cloud.OnDemand, nil
	case "spot":
		return cloud.Spot, nil
	case "reserved":
		return cloud.Reserved, nil
	}
	return "", fmt.Errorf("%q is not on-demand, spot or reserved", cell)
}

func (r *row) decimal(cell string) (float64, error) {
	const limit = 1e9
	text := cell
	if r.decimalComma {
		text = strings.Replace(cell, ",", ".", 1)
	}
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || !(number >= 0 && number <= limit) {
		return 0, fmt.Errorf("%q is not a number from 0 to %.0f; write it as 1234.5, with no unit or thousands separator", cell, limit)
	}
	return number, nil
}

var maybeThousands = regexp.MustCompile(`^[1-9][0-9]{0,2}[.,][0-9]{3}$`)

// large reads a column whose values run into the thousands, where 7.000 may mean seven or seven thousand.
func (r *row) large(cell string) (float64, error) {
	if maybeThousands.MatchString(cell) {
		return 0, fmt.Errorf("%q may hold a thousands separator; write it without one", cell)
	}
	return r.decimal(cell)
}

func (r *row) whole(cell string) (int64, error) {
	number, err := r.large(cell)
	if err == nil && number != math.Trunc(number) {
		err = fmt.Errorf("%q is not a whole number", cell)
	}
	return int64(number), err
}

func (r *row) count(cell string) (resource.Quantity, error) {
	n, err := r.whole(cell)
	return *resource.NewQuantity(n, resource.DecimalSI), err
}

func (r *row) mebibytes(cell string) (resource.Quantity, error) {
	mib, err := r.large(cell)
	return *resource.NewQuantity(int64(math.Round(mib*(1<<20))), resource.BinarySI), err
}

func sameResources(a, b corev1.ResourceList) bool {
	return maps.EqualFunc(a, b, resource.Quantity.Equal)
}
