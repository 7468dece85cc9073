package market

import (
	"fmt"
	"maps"
	"slices"

	"github.com/neap/neap/internal/model"
)

// mostPredictedDevices bounds those of one driver, whatever a catalog or a template says.
const mostPredictedDevices = 1024

// outfitter predicts the devices of machines. Those with the same get one value, so that selectors are matched once.
type outfitter struct {
	needs    DeviceNeeds
	observed *Observed
	known    map[outfit]*model.Machine
}

// outfit is all that a prediction depends on.
type outfit struct {
	// learned is set if real nodes have shown the devices.
	learned kind
	gpu     gpuKind
	// resources spells those that may stand for devices.
	resources string
	handout   handout
}

func (m *Market) newOutfitter() *outfitter {
	return &outfitter{needs: m.in.Needs.Devices, observed: m.in.Observed, known: map[outfit]*model.Machine{}}
}

// Equip gives a machine that is known by its type alone the devices that such a machine would have.
// One that has devices keeps them, and they stand for the GPUs of its type.
func (m *Market) Equip(machine *model.Machine) {
	if machine.Devices == nil {
		m.newOutfitter().equip(machine)
		return
	}
	machine.Allocatable = merged(machine.Allocatable, nil)
	for _, name := range machine.Devices.Unadvertised {
		delete(machine.Allocatable, name)
	}
	machine.Equip(new(*machine.Devices), m.in.Needs.Devices.served())
}

// equip changes no map that the machine had.
func (o *outfitter) equip(m *model.Machine) {
	if o.needs.matcher == nil {
		return
	}
	own := kind{m.Pool, m.Group, m.InstanceType}
	handout := o.needs.handouts[kind{pool: m.Pool, group: m.Group}]
	seen := o.needs.seen[own]
	// A group of mixed types may deliver another, and a pool may have gone back to a device plugin.
	if seen != nil && (slices.Contains(m.Uncertain, model.LabelInstanceType) || handout == byPlugin && slices.Contains(seen.unadvertised, model.GPU)) {
		seen = nil
	}
	var extended model.Resources
	for name, amount := range m.Allocatable {
		if name == model.GPU || name.DeviceDriver() != "" || o.needs.matcher.Served()[name] != "" {
			extended = merged(extended, model.Resources{name: amount})
		}
	}
	if extended == nil && seen == nil {
		return
	}
	key := outfit{resources: fmt.Sprint(extended), handout: handout}
	if seen != nil {
		key.learned = own
	}
	if extended[model.GPU] > 0 || extended[model.DevicesOf(model.GPUDriver)] > 0 {
		key.gpu = gpuKindOf(m)
	}
	if o.known[key] == nil {
		o.known[key] = o.predict(extended, seen, key)
	}
	if like := o.known[key]; like.Devices != nil {
		m.Devices = like.Devices
		m.Allocatable = merged(m.Allocatable, like.Allocatable)
	}
}

// predict returns a machine that has only the devices, and the resources that count them.
func (o *outfitter) predict(promised model.Resources, seen *seenDevices, key outfit) *model.Machine {
	counts := map[string]int64{}
	advertised := model.Resources{}
	for name, amount := range promised {
		if driver := name.DeviceDriver(); driver != "" {
			counts[driver] = amount
		} else {
			advertised[name] = amount
		}
	}
	_, stated := counts[model.GPUDriver]
	if !stated && key.handout != byPlugin {
		counts[model.GPUDriver] = promised[model.GPU]
	}
	if counts[model.GPUDriver] > 0 && (stated || key.handout == byClaims) {
		delete(advertised, model.GPU)
	}

	devices := &model.Devices{Predicted: true, Unidentified: seen == nil && key.gpu.product == ""}
	matcher := o.needs.matcher
	if seen != nil {
		all := seen.toppedUp(counts, o.observed.all()[key.learned], key.gpu)
		for i := range all {
			devices.Add(matcher.Match(&all[i]))
			delete(counts, all[i].Driver)
		}
		maps.DeleteFunc(advertised, func(name model.Resource, _ int64) bool { return slices.Contains(seen.unadvertised, name) })
	}
	for _, driver := range slices.Sorted(maps.Keys(counts)) {
		device := plainDevice(driver, key.gpu)
		if g := matcher.Match(&device); counts[driver] > 0 {
			g.Count = int(min(counts[driver], mostPredictedDevices))
			devices.Add(g)
		}
	}
	// Where a class serves plain requests from the GPUs, those pods and the ones with claims must not both count on the same.
	serves := func(g model.DeviceGroup) bool {
		return g.Driver == model.GPUDriver && g.PickedBy(matcher.Served()[model.GPU])
	}
	if key.handout&byPlugin == 0 && slices.ContainsFunc(devices.Groups, serves) {
		delete(advertised, model.GPU)
	}
	machine := &model.Machine{Allocatable: advertised}
	if len(devices.Groups) > 0 {
		machine.Equip(devices, matcher.Served())
	}
	return machine
}

// toppedUp adds the whole devices that were promised and not seen, unless several nodes have confirmed the lack or
// GPUs were cut up. A lesson that is doubted settles neither.
func (s *seenDevices) toppedUp(promised map[string]int64, taught sample, gpu gpuKind) []model.Device {
	all := slices.Clip(s.devices)
	for _, driver := range slices.Sorted(maps.Keys(promised)) {
		like := plainDevice(driver, gpu)
		var whole, parts int
		for _, device := range s.devices {
			switch {
			case device.Driver != driver:
			case profileOf(device) != "":
				parts++
			default:
				whole++
				like = device
			}
		}
		settled := !taught.doubted && (parts > 0 || taught.several())
		if missing := int(min(promised[driver], mostPredictedDevices)) - whole; whole+parts > 0 && missing > 0 && !settled {
			all = append(all, slices.Repeat([]model.Device{like}, missing)...)
		}
	}
	return all
}

// plainDevice describes a device that only a count tells of.
func plainDevice(driver string, gpu gpuKind) model.Device {
	if driver == model.GPUDriver {
		return gpu.device()
	}
	return model.Device{Driver: driver, Partial: true}
}
