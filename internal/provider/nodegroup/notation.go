package nodegroup

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/neap/neap/cloud"
)

// ParseTaint reads KEY=VALUE:EFFECT or KEY:EFFECT.
func ParseTaint(text string) (corev1.Taint, error) {
	pair, effect, _ := strings.Cut(strings.TrimSpace(text), ":")
	key, value, _ := strings.Cut(pair, "=")
	taint := corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	if !slices.Contains(effects, taint.Effect) {
		return taint, fmt.Errorf("the taint %q must end in :NoSchedule, :PreferNoSchedule or :NoExecute", text)
	}
	return taint, CheckLabel(key, value)
}

// CheckLabel refuses a key or a value that no label or taint can have.
func CheckLabel(key, value string) error {
	if faults := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(faults) > 0 {
		return fmt.Errorf("%q=%q: %s", key, value, faults[0])
	}
	return nil
}

// WithPrefix returns the entries whose keys begin with prefix, under the rest of their keys.
func WithPrefix(all map[string]string, prefix string) map[string]string {
	found := map[string]string{}
	for key, value := range all {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			found[rest] = value
		}
	}
	return found
}

// ParseOptions reads options by Cluster Autoscaler's names. One that it cannot use becomes a warning.
func ParseOptions(values map[string]string) (options cloud.GroupOptions, warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value := strings.TrimSpace(values[name])
		var err error
		switch strings.ToLower(name) {
		case "scaledownutilizationthreshold":
			options.UtilizationThreshold, err = parseFraction(value)
		case "scaledowngpuutilizationthreshold":
			options.GPUUtilizationThreshold, err = parseFraction(value)
		case "scaledownunneededtime":
			options.UnneededTime, err = parseDuration(value)
		case "scaledownunreadytime":
			options.UnreadyTime, err = parseDuration(value)
		case "maxnodeprovisiontime":
			options.ProvisionTime, err = parseDuration(value)
		case "ignoredaemonsetsutilization":
			options.IgnoreDaemonUtilization, err = strconv.ParseBool(value)
		default:
			err = errors.New("there is no such option")
		}
		if err != nil {
			warnings = append(warnings, fmt.Sprintf("the option %s is ignored: %v", name, err))
		}
	}
	return options, warnings
}

func parseFraction(text string) (*float64, error) {
	if value, err := strconv.ParseFloat(text, 64); err == nil && value >= 0 && value <= 1 {
		return &value, nil
	}
	return nil, fmt.Errorf("%q is not a number from 0 to 1", text)
}

func parseDuration(text string) (*time.Duration, error) {
	if value, err := time.ParseDuration(text); err == nil && value >= 0 {
		return &value, nil
	}
	return nil, fmt.Errorf("%q is not a duration such as 10m", text)
}

// ParseAmount reads an amount of a resource. An exponent is refused, because arithmetic on a
// quantity such as 1e999999999 does not end.
func ParseAmount(text string) (resource.Quantity, error) {
	text = strings.TrimSpace(text)
	if !amountPattern.MatchString(text) {
		return resource.Quantity{}, fmt.Errorf("%q is not an amount such as 4, 500m or 16Gi", text)
	}
	return resource.ParseQuantity(text)
}

var amountPattern = regexp.MustCompile(`^[0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGTP]|[KMGTP]i)?$`)
