// Package migrate turns the configuration of Karpenter, Cluster Autoscaler and Nomad Autoscaler
// into Neap's, and accounts for every setting that it meets.
package migrate

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// Result is Neap's configuration, and what became of the rest.
type Result struct {
	Pools   []*v1alpha1.NodePool
	Classes []*v1alpha1.AWSNodeClass
	// RunFlags are the settings that belong on the command line of `neap run`.
	RunFlags []string
	Notes    []Note

	// ignoresBuffers says that the autoscaler serves no CapacityBuffer.
	ignoresBuffers bool
	// sources has, for each document, the objects of the notes that are about it.
	sources map[metav1.Object][]string
}

// growAnyGroup writes out that an autoscaler of groups grows them whatever their machines are. With
// neither key named, Neap would hold spot and arm64 back for the work that asks for them.
func (n notebook) growAnyGroup(spec *v1alpha1.NodePoolSpec) {
	for _, risk := range []struct{ key, machines string }{
		{model.LabelArch, "groups of any architecture, arm64 too,"},
		{model.LabelCapacityType, "spot groups"},
	} {
		spec.Requirements = append(spec.Requirements, v1alpha1.Requirement{Key: risk.key, Operator: corev1.NodeSelectorOpExists})
		n.change("spec.requirements", risk.key+" Exists lets "+risk.machines+
			" take work that does not ask for them, as they do now; remove that requirement for Neap's safer default")
	}
}

func newPool(name string) *v1alpha1.NodePool {
	return &v1alpha1.NodePool{TypeMeta: typeMeta("NodePool"), ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: kind}
}

func duration(d time.Duration) *v1alpha1.Duration {
	return &v1alpha1.Duration{Duration: metav1.Duration{Duration: d}}
}
