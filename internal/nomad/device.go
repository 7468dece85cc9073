package nomad

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// Devices are counted by type. Their vendor, model and attributes are labels of the machine.

func deviceResource(kind string) model.Resource {
	if kind == "gpu" {
		return model.GPU
	}
	return model.Resource("device/" + kind)
}

func deviceLabel(kind, property string) string { return devicePrefix + kind + "." + property }

// addDevices leaves uncertain whatever differs among a machine's devices of one type, because
// nothing then says how many of the free ones would meet a rule on it.
func addDevices(machine *model.Machine, devices []*api.NodeDeviceResource) {
	common := map[string]model.Labels{}
	mentioned := model.Labels{}
	for _, device := range devices {
		labels := model.Labels{deviceLabel(device.Type, "vendor"): device.Vendor, deviceLabel(device.Type, "model"): device.Name}
		for name, attribute := range device.Attributes {
			if attribute != nil {
				labels[deviceLabel(device.Type, "attr."+name)] = inBaseUnit(attribute.String())
			}
		}
		for _, instance := range device.Instances {
			if instance.Healthy {
				machine.Allocatable[deviceResource(device.Type)]++
			}
		}
		maps.Copy(mentioned, labels)
		if known, ok := common[device.Type]; ok {
			maps.DeleteFunc(known, func(key, value string) bool { return labels[key] != value })
		} else {
			common[device.Type] = labels
		}
	}
	for _, labels := range common {
		maps.Copy(machine.Labels, labels)
	}
	for _, key := range slices.Sorted(maps.Keys(mentioned)) {
		if _, sure := machine.Labels[key]; !sure {
			machine.Uncertain = append(machine.Uncertain, key)
		}
	}
}

// askDevice adds the rules of a request, whose name is TYPE, VENDOR/TYPE or VENDOR/TYPE/MODEL,
// and returns the resource that it draws on.
func askDevice(shape *model.Shape, device *api.RequestedDevice) model.Resource {
	parts := strings.SplitN(device.Name, "/", 3)
	kind := parts[min(1, len(parts)-1)]
	source := "device " + device.Name
	if len(parts) > 1 {
		require(shape, source, is(deviceLabel(kind, "vendor"), model.Equal, parts[0]))
	}
	if len(parts) > 2 {
		require(shape, source, is(deviceLabel(kind, "model"), model.Equal, parts[2]))
	}
	for _, constraint := range present(device.Constraints) {
		c := *constraint
		if strings.Contains(c.LTarget+c.RTarget, "${device.ids}") {
			shape.Unmodelled = "a constraint on device ids"
			continue
		}
		c.LTarget = strings.ReplaceAll(c.LTarget, "${device.type}", kind)
		if c.Operand != api.ConstraintRegex {
			c.LTarget = inBaseUnit(c.LTarget)
			c.RTarget = inBaseUnit(c.RTarget)
		}
		constrain(shape, source, &c, func(target string) (string, bool) {
			property, ok := strings.CutPrefix(target, "${device.")
			return deviceLabel(kind, strings.TrimSuffix(property, "}")), ok
		})
	}
	return deviceResource(kind)
}

var (
	measurement = regexp.MustCompile(`^(-?[0-9]+(?:\.[0-9]+)?) *([A-Za-z]+)(?:/s)?$`)
	units       = map[string]float64{
		"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40, "PiB": 1 << 50, "EiB": 1 << 60,
		"kB": 1e3, "KB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12, "PB": 1e15, "EB": 1e18,
		"MHz": 1e6, "GHz": 1e9, "mW": 1e-3, "W": 1, "kW": 1e3, "MW": 1e6, "GW": 1e9,
	}
)

// inBaseUnit turns "2 GiB" into a plain number, so that it compares with "2048 MiB". Other text stays as it is.
func inBaseUnit(text string) string {
	parts := measurement.FindStringSubmatch(text)
	if parts == nil || units[parts[2]] == 0 {
		return text
	}
	number, _ := strconv.ParseFloat(parts[1], 64)
	return strconv.FormatFloat(number*units[parts[2]], 'f', -1, 64)
}
