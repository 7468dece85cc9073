package migrate

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/neap/neap/internal/manifest"
)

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
		flags = append(slices.Clone(flags), "--cluster-name="+placeholder+"CLUSTER")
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

// annotationsOf returns a document's annotations with one more for each setting that keeps it from being applied.
func (r *Result) annotationsOf(document metav1.Object) map[string]string {
	annotations := map[string]string{}
	maps.Copy(annotations, document.GetAnnotations())
	for _, note := range r.Notes {
		if note.Refused && slices.Contains(r.sources[document], note.Object) {
			key := manifest.Unresolved + note.Setting
			annotations[key] = strings.TrimPrefix(annotations[key]+"; "+note.Detail, "; ")
		}
	}
	return annotations
}
