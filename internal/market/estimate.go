package market

import (
	"math"
	"regexp"
	"strconv"

	"github.com/neap/neap/internal/model"
)

// Dollars an hour for what a machine has allocatable, near the on-demand list prices of the large clouds.
const (
	perCore        = 0.034
	perGiB         = 0.0045
	perGPU         = 0.6
	perTrainingGPU = 3.0
)

// What some machines cost, as a share of an ordinary one of their size.
const (
	armShare       = 0.85
	burstableShare = 0.6
	spotShare      = 0.4
)

// trainingName matches the families of AWS, Google and Azure whose GPUs are of the dear kind.
var trainingName = regexp.MustCompile(`^(p[3-9]|a[2-9]x?-|Standard_ND|Standard_NC.*(A100|H100))`)

// Estimate guesses a machine's list price from its size. It is never 0, even for one whose size is unknown.
func Estimate(m *model.Machine) float64 {
	const usualMHz = 2500
	size := m.Allocatable
	cores := max(float64(size[model.CPU])/1000, float64(size[model.MHz])/usualMHz)
	if cores == 0 {
		cores = 2
	}
	price := cores*perCore + float64(size[model.Memory])/(1<<30)*perGiB
	if m.Labels[model.LabelArch] == "arm64" {
		price *= armShare
	}
	if burstableName.MatchString(m.InstanceType) {
		price *= burstableShare
	}
	gpu := perGPU
	if trainingName.MatchString(m.InstanceType) {
		gpu = perTrainingGPU
	}
	price += float64(physicalGPUs(m)) * gpu
	if m.CapacityType == model.Spot {
		price *= spotShare
	}
	return max(math.Round(price*1e4), 1) / 1e4
}

// labelGPUCount is set by NVIDIA's feature discovery. With time slicing, a node advertises many GPUs for each that it has.
const labelGPUCount = "nvidia.com/gpu.count"

func physicalGPUs(m *model.Machine) int64 {
	count, err := strconv.ParseInt(m.Labels[labelGPUCount], 10, 16)
	if err != nil || count <= 0 {
		return m.Allocatable[model.GPU]
	}
	return min(count, m.Allocatable[model.GPU])
}
