package nomad

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// processor is what a client's cores are like.
type processor struct {
	// millicores and cpuMHz are of the whole machine, reservations included.
	millicores, cpuMHz int64
	// coreMHz is what the scheduler charges for a reserved core here.
	coreMHz int64
	// reservable is how many cores tasks may reserve, and withheld how many they may not.
	reservable, withheld int64
}

func processorOf(node *api.Node) processor {
	cpu := node.NodeResources.Cpu
	number := func(attribute string) int64 {
		n, _ := strconv.ParseInt(node.Attributes[attribute], 10, 64)
		return n
	}
	// Since Nomad 1.7, TotalCpuCores counts only the cores that tasks may use, while CpuShares covers them all.
	cores := cmp.Or(number("cpu.numcores"), int64(cpu.TotalCpuCores))
	p := processor{
		millicores: cores * 1000, cpuMHz: cpu.CpuShares,
		coreMHz:    cpu.CpuShares / max(cores, 1),
		reservable: int64(len(cpu.ReservableCpuCores)),
	}
	// The releases that have this attribute charge a core its own rate, even where cpu_total_compute is set.
	if _, has := node.Attributes["cpu.usablecompute"]; has {
		p.coreMHz = cmp.Or(number("cpu.frequency.performance"), number("cpu.frequency"), p.coreMHz)
	}
	if stated, err := strconv.ParseFloat(node.Meta[MetaCores], 64); err == nil && stated > 0 {
		p.millicores = int64(stated * 1000)
	}
	p.withheld = max(0, min(cores, p.millicores/1000)-p.reservable)
	return p
}

// widestNUMANode counts the cores of the largest, from attributes such as numa.node0.cores = "0-15,32-47".
func widestNUMANode(attributes map[string]string) (widest int) {
	for key, ranges := range attributes {
		if !strings.HasPrefix(key, "numa.node") || !strings.HasSuffix(key, ".cores") {
			continue
		}
		cores := 0
		for item := range strings.SplitSeq(ranges, ",") {
			from, to, _ := strings.Cut(item, "-")
			first, _ := strconv.Atoi(from)
			last, _ := strconv.Atoi(cmp.Or(to, from))
			cores += last - first + 1
		}
		widest = max(widest, cores)
	}
	return widest
}

func requiresNUMA(asked *api.Resources) bool {
	return asked.NUMA != nil && asked.NUMA.Affinity == "require"
}

// addNUMA asks that a task's cores be in one NUMA node, if it requires that. Neap does not follow which cores are free,
// so an allocation that runs is moved only to a client where all of them are in one.
func addNUMA(shape *model.Shape, asked *api.Resources, placed bool) {
	if !requiresNUMA(asked) {
		return
	}
	require(shape, "NUMA affinity", is(labelNUMACores, model.GreaterOrEqual, strconv.Itoa(*asked.Cores)))
	if placed {
		require(shape, "NUMA affinity", is("attr.numa.node.count", model.In, "1"))
	}
}
