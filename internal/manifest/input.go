// Package manifest reads Kubernetes objects and Neap's own documents from files, and works out the
// snapshot that they describe.
//
// Reading and working out are separate steps: Read and Add parse and check, and do no planning
// work; Cluster and Snapshot start from the parsed objects each time.
package manifest

import (
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/kube/translate"
)

// The limits past which input is refused. A dump of 150,000 pods takes about 1.5 GiB as YAML.
const (
	// MaxBytes caps all files together.
	MaxBytes int64 = 8 << 30
	// MaxObjectBytes caps one object. A List may be larger.
	MaxObjectBytes = 16 << 20
	// MaxPods caps the pods that the input holds or stands for.
	MaxPods = 1_000_000
)

// Input is what some files hold. Its zero value is empty and ready for use.
type Input struct {
	// Pools are valid. Groups are checked when a catalog is at hand.
	Pools   []*v1alpha1.NodePool
	Groups  []*v1alpha1.NodeGroup
	Classes []cloud.NodeClass
	// Objects are the Kubernetes objects that bear on a plan, as pointers to their API types where Neap has those.
	Objects []metav1.Object
	// Peers are documents that configure another autoscaler.
	Peers []Document
	// Warnings say what was passed over or assumed.
	Warnings []string

	// Divert, if set, is shown the start of each file, which is all of a file of up to 1 MiB.
	// It may read the file itself, and then returns true.
	Divert func(name string, head []byte, file io.Reader) (bool, error)
	// Compile, if set, has devices and their claims modelled.
	Compile translate.Compiler

	bytes     int64
	documents int
	origins   map[string]origin
	warned    map[string]bool
	// noStatus are the PodDisruptionBudgets that came without a status.
	noStatus map[metav1.Object]bool
	replicas replicas
}

// DropObjects lets go of Objects, once the cluster has been worked out. In a dump they take several times its memory.
func (in *Input) DropObjects() {
	in.Objects = nil
	in.origins = nil
	in.noStatus = nil
	in.replicas = nil
}

// Document is an object that is left undecoded.
type Document struct {
	File string
	metav1.TypeMeta
	Namespace, Name string
	JSON            []byte
}

// origin is where an object came from, and its index in Objects.
type origin struct {
	file  string
	index int
}

// maxWarnings keeps a fault that every object of a large dump has from burying the plan.
const maxWarnings = 50

func (in *Input) warn(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if len(in.Warnings) >= maxWarnings {
		message = "further warnings about the files are left out"
	}
	if !in.warned[message] {
		if in.warned == nil {
			in.warned = map[string]bool{}
		}
		in.warned[message] = true
		in.Warnings = append(in.Warnings, message)
	}
}

// title names an object in messages.
func title(kind string, object metav1.Object) string {
	if object.GetNamespace() == "" {
		return kind + " " + object.GetName()
	}
	return kind + " " + object.GetNamespace() + "/" + object.GetName()
}

// blame puts an object's file and name before what is wrong with it.
func (in *Input) blame(kind string, object metav1.Object, err error) error {
	name := title(kind, object)
	if from, ok := in.origins[name]; ok {
		name = from.file + ": " + name
	}
	return fmt.Errorf("%s: %w", name, err)
}

func (in *Input) add(file string, o object) error {
	if o.peer != nil {
		o.peer.File = file
		in.Peers = append(in.Peers, *o.peer)
		return nil
	}
	if in.origins == nil {
		in.origins = map[string]origin{}
		in.noStatus = map[metav1.Object]bool{}
		in.replicas = replicas{}
	}
	if o.noStatus {
		in.noStatus[o.kubernetes] = true
	}
	if pod, ok := o.kubernetes.(*corev1.Pod); ok {
		in.replicas.share(pod)
	}
	earlier, repeated := in.origins[o.title]
	if repeated && o.kubernetes != nil && o.kubernetes.GetName() == strings.TrimRight(o.kubernetes.GetGenerateName(), "-") {
		// Each document with a generated name makes an object of its own.
		suffix := fmt.Sprintf("-g%d", len(in.Objects))
		o.kubernetes.SetName(o.kubernetes.GetName() + suffix)
		o.title += suffix
		repeated = false
	}
	switch {
	case repeated && o.kubernetes == nil:
		return fmt.Errorf("%s: metadata.name: is already taken in %s", o.title, earlier.file)
	case repeated:
		in.warn("%s: %s replaces the one in %s", file, o.title, earlier.file)
		in.Objects[earlier.index] = o.kubernetes
		in.origins[o.title] = origin{file, earlier.index}
		return nil
	}
	in.origins[o.title] = origin{file, len(in.Objects)}
	switch {
	case o.pool != nil:
		in.Pools = append(in.Pools, o.pool)
	case o.group != nil:
		in.Groups = append(in.Groups, o.group)
	case o.class != nil:
		in.Classes = append(in.Classes, *o.class)
	case len(in.Objects) >= 2*MaxPods:
		return fmt.Errorf("the input holds more than the limit of %d objects", 2*MaxPods)
	default:
		in.Objects = append(in.Objects, o.kubernetes)
	}
	return nil
}
