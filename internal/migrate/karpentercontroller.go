package migrate

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/provider/aws/awsclass"
	"github.com/neap/neap/internal/provider/aws/awslabels"
	"github.com/neap/neap/internal/provider/aws/userdata"
)

// controller is the conversion of the settings of Karpenter's own Deployment, which bear on all its pools and classes.
type controller struct {
	notebook
	pools []*v1alpha1.NodePool
	// settings are by the name of their variable. One that is taken from elsewhere in the cluster is nil.
	settings map[string]*string
}

// CompleteKarpenter is called after Karpenter. It carries over what no single document says: the settings of
// Karpenter's Deployment, if that is among the objects, and what a pool needs of its class.
func (r *Result) CompleteKarpenter(objects []metav1.Object) error {
	c := controller{notebook: notebook{r, "Karpenter"}}
	for _, pool := range r.Pools {
		if slices.Contains(r.sources[pool], "NodePool "+pool.Name) {
			c.pools = append(c.pools, pool)
			c.contributeTo(pool)
		}
	}
	for _, class := range r.Classes {
		c.contributeTo(class)
		c.customTaints(class)
		c.unservedAccelerators(class)
	}
	if len(c.pools)+len(r.Classes) == 0 {
		return nil
	}
	switch containers := karpenterContainers(objects); len(containers) {
	case 0:
		c.change("its Deployment", "was not among the files, so its defaults are assumed: no repair, no reserved ENIs and no interruption queue")
	case 1:
		c.settings = settingsOf(containers[0])
		if len(containers[0].EnvFrom) > 0 {
			c.refuse("envFrom", "the settings that it brings are not read; write them into the Deployment's env, take envFrom out, and import again")
		}
	default:
		return errors.New("the input has more than one Karpenter; import one at a time")
	}
	c.wiring()
	gates := c.gates()
	c.poolSettings(gates["NodeRepair"])
	c.classSettings(gates["ReservedCapacity"])
	// With no Deployment to say otherwise, whoever wrote such documents has turned their gates on.
	if c.settings != nil {
		c.closedGates(gates)
	}
	return nil
}

// customTaints refuses user data that would let a node take any pod. Karpenter adds a pool's taints once the node has joined.
func (c *controller) customTaints(class *v1alpha1.AWSNodeClass) {
	if class.Spec.Bootstrap != v1alpha1.BootstrapCustom || len(class.Spec.Images) == 0 || strings.Contains(class.Spec.UserData, userdata.TaintsPlaceholder) {
		return
	}
	n := notebook{c.Result, "EC2NodeClass " + class.Name}
	for _, pool := range c.pools {
		if ref := pool.Spec.NodeClassRef; ref != nil && ref.Name == class.Name && len(pool.Spec.Taints)+len(pool.Spec.StartupTaints) > 0 {
			n.refuse("spec.userData", fmt.Sprintf("nodes would lack the taints of the pool %s; pass %s to the kubelet's --register-with-taints", pool.Name, userdata.TaintsPlaceholder))
			return
		}
	}
	n.change("spec.userData", "must pass "+userdata.TaintsPlaceholder+" to the kubelet before a pool with taints uses this class")
}

// otherAccelerator matches the types and the makers of accelerators for which no EKS image has drivers.
var otherAccelerator = regexp.MustCompile(`^(g4ad|dl1|dl2q)(\.|$)|^(habana|qualcomm)$`)

// unservedAccelerators refuses a pool of those whose class has only an alias. Karpenter gives them the image for NVIDIA's.
func (c *controller) unservedAccelerators(class *v1alpha1.AWSNodeClass) {
	names := func(r v1alpha1.Requirement) bool {
		amd := r.Key == awslabels.GPUManufacturer && slices.Contains(r.Values, "amd")
		return r.Operator == corev1.NodeSelectorOpIn && (amd || slices.ContainsFunc(r.Values, otherAccelerator.MatchString))
	}
	for _, pool := range c.pools {
		ref := pool.Spec.NodeClassRef
		if ref != nil && ref.Name == class.Name && awsclass.AliasFamily(&class.Spec) != "" && slices.ContainsFunc(pool.Spec.Requirements, names) {
			n := notebook{c.Result, "NodePool " + pool.Name}
			n.refuse(requirementsField, "an alias has no image for these accelerators; add one with accelerator: any to the class's spec.images")
		}
	}
}

func karpenterContainers(objects []metav1.Object) (found []corev1.Container) {
	for _, object := range objects {
		deployment, ok := object.(*appsv1.Deployment)
		if !ok {
			continue
		}
		for _, container := range deployment.Spec.Template.Spec.Containers {
			charted := slices.ContainsFunc(container.Env, func(env corev1.EnvVar) bool { return env.Name == "KARPENTER_SERVICE" })
			if charted || strings.Contains(container.Image, "karpenter/controller") {
				found = append(found, container)
			}
		}
	}
	return found
}

// settingsOf reads the variables, and the flags that override them.
func settingsOf(container corev1.Container) map[string]*string {
	settings := map[string]*string{}
	for _, env := range container.Env {
		settings[env.Name] = &env.Value
		if env.ValueFrom != nil {
			settings[env.Name] = nil
		}
	}
	args := slices.Concat(container.Command, container.Args)
	for i, arg := range args {
		if !flagName.MatchString(arg) {
			continue
		}
		name, value, _ := firstFlag(args[i:])
		settings[strings.ToUpper(strings.ReplaceAll(name, "-", "_"))] = &value
	}
	return settings
}

// setting returns "" for one that is not set, and refuses one whose value is not in the input.
func (c *controller) setting(name string) string {
	value, set := c.settings[name]
	if value != nil {
		return *value
	}
	if set {
		c.refuse(name, "its value is not in the input; write it into the Deployment, and import again")
	}
	return ""
}

func (c *controller) wiring() {
	for _, pair := range [][2]string{{"CLUSTER_NAME", "cluster-name"}, {"AWS_REGION", "aws-region"}, {"INTERRUPTION_QUEUE", "aws-interruption-queue"}} {
		if value, set := c.settings[pair[0]]; value != nil && *value != "" {
			c.flag(pair[1], *value)
		} else if set && value == nil {
			c.drop(pair[0], "its value is not in the input; give it as --"+pair[1])
		}
	}
	for _, lost := range []struct{ name, harmless, why string }{
		{"ENABLE_ZONAL_SHIFT", "false", "Neap does not follow zonal shifts; take the zone out of the pools' requirements"},
		{"ISOLATED_VPC", "false", "a class with a role needs to reach IAM; where it cannot, give it an instanceProfile"},
		{"VM_MEMORY_OVERHEAD_PERCENT", "0.075", "Neap assumes 7.5% until it has seen a node of the type"},
	} {
		if value := c.settings[lost.name]; value != nil && *value != "" && *value != lost.harmless {
			c.drop(lost.name+"="+*value, lost.why)
		}
	}
}

// gates returns whether each of Karpenter's feature gates is on.
func (c *controller) gates() map[string]bool {
	on := map[string]bool{"ReservedCapacity": true}
	for gate := range strings.SplitSeq(c.setting("FEATURE_GATES"), ",") {
		name, value, _ := strings.Cut(gate, "=")
		if enabled, err := strconv.ParseBool(strings.TrimSpace(value)); err == nil {
			on[strings.TrimSpace(name)] = enabled
		}
	}
	return on
}

// closedGates leaves out the documents that this Karpenter ignores, and notes what else it does not do.
func (c *controller) closedGates(gates map[string]bool) {
	if !gates["SpotToSpotConsolidation"] {
		c.change("SpotToSpotConsolidation=false", "Neap replaces a spot node by a cheaper one, where that repays the evictions")
	}
	c.ignoresBuffers = !gates["CapacityBuffer"]
	for _, pool := range c.pools {
		if !gates["NodeOverlay"] && len(pool.Spec.Overrides) > 0 {
			pool.Spec.Overrides = nil
			c.drop("the NodeOverlays of NodePool "+pool.Name, "their feature gate is off, so they have no effect now")
		}
	}
}

func (c *controller) poolSettings(repair bool) {
	ignoresPreferences := c.setting("PREFERENCE_POLICY") == "Ignore"
	for _, pool := range c.pools {
		pool.Spec.Disruption.Repair = new(repair)
		if ignoresPreferences {
			pool.Spec.Placement.SoftRules = v1alpha1.IgnoreSoftRules
		}
	}
}

func (c *controller) classSettings(reservations bool) {
	var reserved uint64
	if text := c.setting("RESERVED_ENIS"); text != "" {
		var err error
		reserved, err = strconv.ParseUint(text, 10, 31)
		if err != nil {
			reserved = 0
			c.refuse("RESERVED_ENIS="+text, "it is not a number; set each class's spec.network.reservedENIs")
		}
	}
	endpoint := c.setting("CLUSTER_ENDPOINT")
	authority := c.setting("CLUSTER_CA_BUNDLE")
	for _, class := range c.Classes {
		class.Spec.Network.ReservedENIs = int32(reserved)
		if !reservations {
			class.Spec.CapacityReservations = nil
			class.Spec.CapacityReservationTypes = nil
		}
		if class.Spec.Bootstrap != v1alpha1.BootstrapCustom {
			class.Spec.EKS.Endpoint = endpoint
			class.Spec.EKS.CertificateAuthority = authority
		}
	}
	if slices.ContainsFunc(c.Classes, func(class *v1alpha1.AWSNodeClass) bool { return len(class.Spec.Network.Interfaces) == 0 }) {
		c.change("vpc.amazonaws.com/efa", "a pod that requests it waits until its pool's class has spec.network.efa")
	}
}
