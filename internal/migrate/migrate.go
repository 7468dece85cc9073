// Package migrate turns the configuration of Karpenter, Cluster Autoscaler and Nomad Autoscaler
// into Neap's, and accounts for every setting that it meets.
package migrate

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/manifest"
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

// flag adds a flag of `neap run`, unless it is there already.
func (r *Result) flag(name, value string) {
	if flag := "--" + name + "=" + value; !slices.Contains(r.RunFlags, flag) {
		r.RunFlags = append(r.RunFlags, flag)
	}
}

func duration(d time.Duration) *v1alpha1.Duration {
	return &v1alpha1.Duration{Duration: metav1.Duration{Duration: d}}
}

// Write prints documents that kubectl and `neap plan` take, under comments that hold the notes and the command line.
func (r *Result) Write(w io.Writer) error {
	var out strings.Builder
	comment := func(heading string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(&out, "# %s\n", heading)
			for _, line := range lines {
				// Quoting keeps a line break in a name from ending the comment.
				fmt.Fprintf(&out, "#   %s\n", strings.ReplaceAll(strings.Trim(strconv.Quote(line), `"`), `\"`, `"`))
			}
			out.WriteString("#\n")
		}
	}
	var refused, dropped, changed []string
	for _, note := range r.Notes {
		switch {
		case note.Refused:
			refused = append(refused, note.String())
		case note.Changed:
			changed = append(changed, note.String())
		default:
			dropped = append(dropped, note.String())
		}
	}
	comment("Refused until you have settled these, and deleted their "+manifest.Unresolved+"annotations:", refused)
	comment("Not carried over:", dropped)
	comment("Works otherwise in Neap:", changed)
	if len(r.RunFlags) > 0 {
		comment("Try it beside the present autoscaler, with this file as pools.yaml:", []string{r.command()})
	}
	for _, pool := range r.Pools {
		marked := *pool
		marked.Annotations = r.annotationsOf(pool)
		if err := writeDocument(&out, &marked); err != nil {
			return err
		}
	}
	for _, class := range r.Classes {
		marked := *class
		marked.Annotations = r.annotationsOf(class)
		if err := writeDocument(&out, &marked); err != nil {
			return err
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

var shellSafe = regexp.MustCompile(`^[-\w=/.,:@%+]+$`)

func (r *Result) command() string {
	command := "neap run --dry-run -f pools.yaml"
	flags := r.RunFlags
	if !slices.ContainsFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--cluster-name=") }) {
		flags = append(slices.Clone(flags), "--cluster-name=YOUR-CLUSTER")
	}
	for _, flag := range flags {
		if !shellSafe.MatchString(flag) {
			flag = "'" + strings.ReplaceAll(flag, "'", `'"'"'`) + "'"
		}
		command += " " + flag
	}
	return command
}

func writeDocument(out *strings.Builder, object metav1.Object) error {
	data, err := json.Marshal(object)
	if err == nil {
		data, err = yaml.JSONToYAML(data)
	}
	out.WriteString("---\n" + string(data))
	return err
}
