package model

import (
	"maps"
	"slices"
	"strings"
)

// GPUDriver is the driver of the devices that the resource GPU stands for.
const GPUDriver = "gpu.nvidia.com"

const devicesSuffix = "/dra-devices"

// DevicesOf is the resource by which a machine says that a driver publishes devices on it, and how many.
func DevicesOf(driver string) Resource { return Resource(driver + devicesSuffix) }

// DeviceDriver is the inverse of DevicesOf. It returns "" for any other resource.
func (name Resource) DeviceDriver() string {
	if driver, ok := strings.CutSuffix(string(name), devicesSuffix); ok {
		return driver
	}
	return ""
}

// CountOf is the resource in which claims for a driver's devices are counted. GPUs are one
// resource however they are handed out, so that a limit or a price on them holds either way.
func CountOf(driver string) Resource {
	if driver == GPUDriver {
		return GPU
	}
	return DevicesOf(driver)
}

// Device is one device as its driver describes it. Names have their domain, as "gpu.nvidia.com/type" has.
type Device struct {
	Driver     string                     `json:"driver"`
	Attributes map[string]DeviceAttribute `json:"attributes,omitempty"`
	Capacity   map[string]DeviceCapacity  `json:"capacity,omitempty"`
	// Partial descriptions are predictions that may leave things out.
	Partial bool `json:"partial,omitempty"`
	// Unmodelled names a way of handing the device out that Neap cannot reason about.
	Unmodelled string `json:"unmodelled,omitempty"`
}

// Equal reports whether two devices have the same description.
func (d Device) Equal(other Device) bool {
	return d.Driver == other.Driver && d.Partial == other.Partial && d.Unmodelled == other.Unmodelled &&
		maps.Equal(d.Attributes, other.Attributes) && maps.Equal(d.Capacity, other.Capacity)
}

// AttributeType is the type of an attribute's value. Values of different types are never equal.
type AttributeType string

// The types of attribute.
const (
	StringAttribute  AttributeType = "string"
	IntAttribute     AttributeType = "int"
	BoolAttribute    AttributeType = "bool"
	VersionAttribute AttributeType = "version"
	// UnknownAttribute values are not known until the machine has booted. They only say which of its devices will agree.
	UnknownAttribute AttributeType = "unknown"
)

// DeviceAttribute is the value of one attribute.
type DeviceAttribute struct {
	Type  AttributeType `json:"type"`
	Value string        `json:"value,omitempty"`
}

// DeviceCapacity is the range in which a capacity lies, as two Kubernetes quantities. They are equal where it is known exactly.
type DeviceCapacity struct {
	Least string `json:"least"`
	Most  string `json:"most"`
}

// DeviceMatcher holds devices against the selectors of a cluster's claims. That takes an interpreter, so it is
// done before a snapshot is taken, and the planner is given only the answers. A matcher's answers never change.
type DeviceMatcher interface {
	// Match returns a group of the one device.
	Match(device *Device) DeviceGroup
	// Served returns, for each resource that a class serves from devices, the selector of that class.
	Served() map[Resource]string
}

// Devices are those of one machine, as far as the cluster's claims can tell them apart.
type Devices struct {
	// Groups are in the order in which the scheduler tries their devices.
	Groups []DeviceGroup `json:"groups,omitempty"`
	// Unadvertised are the resources of Allocatable that only count these devices. A pod gets them by a claim or not at all.
	Unadvertised []Resource `json:"unadvertised,omitempty"`
	// Predicted devices are those of a machine whose driver has yet to publish any.
	Predicted bool `json:"predicted,omitempty"`
	// Unidentified devices are predicted from a count alone: neither a real node nor the machine's type tells their model.
	Unidentified bool `json:"unidentified,omitempty"`
	// Incomplete says that a driver has published only some of its devices, so that nobody can have them all.
	Incomplete bool `json:"incomplete,omitempty"`
	// Published is what the drivers have said, from which the next machine of the kind is predicted. No decision rests on it.
	Published []Device `json:"-"`
}

// DeviceGroup is some devices that no claim tells apart.
type DeviceGroup struct {
	Driver string `json:"driver"`
	Count  int    `json:"count"`
	// Taken is how many are allocated or tainted. No plan frees them, as the scheduler preempts no pod for a device.
	Taken int `json:"taken,omitempty"`
	// Selectors are those that pick the devices, in order.
	Selectors []string `json:"selectors,omitempty"`
	// Doubts has, by selector, why it gives no answer. The scheduler gives up on a pod when that happens on a real device.
	Doubts map[string]string `json:"doubts,omitempty"`
	// Attributes are those that some constraint names.
	Attributes map[string]DeviceAttribute `json:"attributes,omitempty"`
}

const driverPrefix = "driver "

// AnyDeviceOf returns the selector that picks every device of a driver. It needs no matching.
func AnyDeviceOf(driver string) string { return driverPrefix + driver }

// PickedBy reports whether a selector is sure to pick the group's devices.
func (g *DeviceGroup) PickedBy(selector string) bool {
	if driver, whole := strings.CutPrefix(selector, driverPrefix); whole {
		return driver == g.Driver
	}
	_, found := slices.BinarySearch(g.Selectors, selector)
	return found
}

func (g *DeviceGroup) alike(other *DeviceGroup) bool {
	return g.Driver == other.Driver && slices.Equal(g.Selectors, other.Selectors) &&
		maps.Equal(g.Doubts, other.Doubts) && maps.Equal(g.Attributes, other.Attributes)
}

// Add counts some devices in the group of their like, or else in a new one. It is for whoever builds the value.
func (d *Devices) Add(more DeviceGroup) {
	for i := range d.Groups {
		if g := &d.Groups[i]; g.alike(&more) {
			g.Count += more.Count
			g.Taken += more.Taken
			return
		}
	}
	d.Groups = append(d.Groups, more)
}

// Of counts the devices of a driver. It takes nil for a machine with none.
func (d *Devices) Of(driver string) (count int) {
	if d == nil {
		return 0
	}
	for i := range d.Groups {
		if d.Groups[i].Driver == driver {
			count += d.Groups[i].Count
		}
	}
	return count
}

// Advertises reports whether the machine hands a resource out by itself, as it does with a device plugin.
func (m *Machine) Advertises(name Resource) bool {
	return m.Allocatable[name] > 0 && (m.Devices == nil || !slices.Contains(m.Devices.Unadvertised, name))
}

// Equip gives a machine its devices, and counts them in the resources that it does not advertise. It
// takes the devices over, and changes no map that the machine had.
func (m *Machine) Equip(devices *Devices, served map[Resource]string) {
	counts := Resources{}
	for i := range devices.Groups {
		g := &devices.Groups[i]
		counts[DevicesOf(g.Driver)] += int64(g.Count)
		for name, selector := range served {
			if g.PickedBy(selector) {
				counts[name] += int64(g.Count)
			}
		}
	}
	if gpus := counts[DevicesOf(GPUDriver)]; gpus > 0 {
		counts[GPU] = max(counts[GPU], gpus)
	}
	if m.Allocatable[GPU] > 0 {
		// On a machine, that resource means that claims are the only way to its GPUs.
		delete(counts, DevicesOf(GPUDriver))
	}
	maps.DeleteFunc(counts, func(name Resource, _ int64) bool { return m.Allocatable[name] > 0 })
	devices.Unadvertised = slices.Sorted(maps.Keys(counts))
	counts.Add(m.Allocatable, 1)
	m.Allocatable = counts
	m.Devices = devices
}
