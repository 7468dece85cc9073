package model

import "strings"

// Work that is measured by clock rate asks for these, and not for CPU.
const (
	// MHz is the sum of the clock rates of a machine's cores.
	MHz Resource = "MHz"
	// Cores counts the cores that work can have to itself.
	Cores Resource = "cores"
)

const pluginSlotsPrefix = "csi-volumes/"

// PluginSlots is the resource that counts how many volumes a Nomad client's CSI plugin can attach. Unlike VolumeSlots, a
// machine that does not list it has none. It is named as a device is, so a new client is not ready until it shows it.
func PluginSlots(plugin string) Resource { return Resource(pluginSlotsPrefix + plugin) }

// IsPluginSlots reports whether the resource is that of a CSI plugin.
func (name Resource) IsPluginSlots() bool { return strings.HasPrefix(string(name), pluginSlotsPrefix) }
