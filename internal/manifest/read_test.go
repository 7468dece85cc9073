package manifest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/neap/neap/internal/catalog"
)

var now = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func podYAML(name string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata:\n  name: " + name + "\nspec:\n  containers:\n  - name: main\n"
}

func podJSON(name string) string {
	return `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "` + name + `"}, "spec": {"containers": [{"name": "main"}]}}`
}

func item(indent, document string) string {
	return indent + "- " + strings.ReplaceAll(strings.TrimSpace(document), "\n", "\n  "+indent) + "\n"
}

func parse(t testing.TB, documents ...string) *Input {
	t.Helper()
	in := &Input{}
	if err := in.Add("in.yaml", []byte(strings.Join(documents, "\n---\n"))); err != nil {
		t.Fatal(err)
	}
	return in
}

func names(in *Input) string {
	var names []string
	for _, object := range in.Objects {
		names = append(names, object.GetName())
	}
	return strings.Join(names, " ")
}

func TestFilesAsPeopleHaveThem(t *testing.T) {
	a := podYAML("a")
	b := podYAML("b")
	two := a + "---\n" + b
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(two)
	for name, text := range map[string]string{
		"documents":     two,
		"mark and CRLF": "\uFEFF" + strings.ReplaceAll(two, "\n", "\r\n"),
		"CR":            strings.ReplaceAll(two, "\n", "\r"),
		"UTF-16":        utf16,
		"markers":       "%YAML 1.1\n--- # first\n" + a + "...\n--- " + podJSON("b"),
		"helm": "Pulled: example.com/chart\n---\n# Source: empty.yaml\n---\n" + a + "---\n\n---\n" +
			"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata:\n  x: |\n    ---\n    items:\n---\n" + b,
		"list":         "apiVersion: v1\nitems:\n" + item("", a) + item("", b) + "kind: List\nmetadata: {resourceVersion: \"\"}\n",
		"anchors":      "kind: List\nitems:\n- &a {kind: Pod, metadata: {name: a}, spec: {containers: [{name: c}]}}\n- {<<: *a, metadata: {name: b}}\n",
		"JSON list":    `{"apiVersion": "v1", "items": [` + podJSON("a") + "," + podJSON("b") + `], "kind": "List"}`,
		"typed list":   `{"kind": "PodList", "apiVersion": "v1", "items": [` + strings.Replace(podJSON("a"), `"kind": "Pod", `, "", 1) + "," + podJSON("b") + `]}`,
		"JSON array":   "[" + podJSON("a") + ",\n" + podJSON("b") + "]",
		"JSON lines":   podJSON("a") + "\n" + podJSON("b") + "\n",
		"JSON in YAML": podJSON("a") + "\n---\n" + b,
		"other pools":  two + "---\napiVersion: hypershift.openshift.io/v1beta1\nkind: NodePool\nmetadata: {name: theirs}\nspec: {arch: x}\n",
	} {
		t.Run(name, func(t *testing.T) {
			if got := names(parse(t, text)); got != "a b" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestLongListsAreCutBetweenItems(t *testing.T) {
	const count = 30
	padding := "    args:\n    - |\n      - " + strings.Repeat("x", cutListsAt/10) + "\n"
	for _, indent := range []string{"", "  "} {
		var list strings.Builder
		for i := range count {
			list.WriteString(item(indent, podYAML(fmt.Sprint("p", i))+padding))
		}
		text := "apiVersion: v1\nitems:\n" + list.String() + "kind: List\n---\n" + podYAML("last")
		largest := 0
		_ = splitYAML(strings.NewReader(text), func(c chunk) error {
			largest = max(largest, len(c.text))
			return nil
		})
		if in := parse(t, text); len(in.Objects) != count+1 || len(in.Warnings) > 0 || largest > len(text)/2 {
			t.Errorf("indent %q: got %s, warnings %q, and a chunk of %d bytes", indent, names(in), in.Warnings, largest)
		}
	}
}

func TestFolders(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a.YAML": podYAML("a"), "deep/b.json": podJSON("b"), "values.yaml": "replicas: 3", "README.md": "# {", ".git/c.yaml": podYAML("c"),
	} {
		path := filepath.Join(dir, name)
		_ = os.MkdirAll(filepath.Dir(path), 0o700)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	in, err := Read([]string{dir, filepath.Join(dir, "a.YAML"), "-"}, strings.NewReader(podYAML("piped")))
	if err != nil || names(in) != "a b piped" || len(in.Warnings) != 1 {
		t.Errorf("got %q, %q, %v", names(in), in.Warnings, err)
	}
	if _, err := Read([]string{"-"}, strings.NewReader("\n")); err == nil {
		t.Error("empty input was accepted")
	}
	in, err = Read([]string{filepath.Join(dir, "a.YAML"), "-"}, strings.NewReader(""))
	if err != nil || len(in.Warnings) != 1 || !strings.Contains(in.Warnings[0], "holds no objects") {
		t.Errorf("an empty input beside another gave %q, %v", in.Warnings, err)
	}
}

func TestErrorsNameFileObjectAndField(t *testing.T) {
	pool := func(spec string) string {
		return "apiVersion: neap.dev/v1alpha1\nkind: NodePool\nmetadata: {name: p}\nspec: " + spec + "\n"
	}
	requests := func(list string) string { return podYAML("a") + "    resources: {requests: " + list + "}\n" }
	for _, c := range []struct{ text, want string }{
		{pool("{limit: {}}"), `NodePool p: unknown field "spec.limit"`},
		{pool("{Weight: 1}"), `NodePool p: unknown field "spec.Weight"`},
		{pool("{weight: 1, weight: 2}"), `NodePool p: line 4: key "weight" already set`},
		{pool("{limits: {resources: {cpu: lots}}}"), `NodePool p: spec.limits.resources.cpu: "lots" is not a quantity`},
		{pool("{disruption: {budgets: [{nodes: 1, duration: 1 day}]}}"), `NodePool p: spec.disruption.budgets[0].duration: "1 day" is not a duration`},
		{pool("{taints: [{key: a, effect: Never}]}"), "NodePool p: spec.taints[0].effect"},
		{pool("{}") + "---\n" + pool("{}"), "NodePool p: metadata.name: is already taken"},
		{strings.Replace(pool("{}"), "v1alpha1", "v1", 1), "NodePool p: apiVersion: must be neap.dev/v1alpha1"},
		{strings.Replace(pool("{}"), "NodePool", "Nodepool", 1), "Nodepool p: kind:"},
		{"{apiVersion: neap.dev/v1alpha1, kind: AWSNodeClass, metadata: {name: c}, spec: {subnet: []}}", `AWSNodeClass c: unknown field "spec.subnet"`},
		{"{apiVersion: neap.dev/v1alpha1, kind: NodeGroup, metadata: {name: g}, spec: {instanceTypes: [nope]}}", "NodeGroup g: spec.instanceTypes[0]"},
		{"{apiVersion: neap.dev/v1alpha1, kind: NodeGroup, metadata: {name: g}, spec: {instanceTypes: [std-2], pool: x}}", "NodeGroup g: spec.pool"},
		{requests("{memory: 4GB}"), `Pod default/a: spec.containers[0].resources.requests.memory: "4GB" is not a quantity`},
		{requests(`{cpu: "1e-999999999"}`), "Pod default/a: spec.containers[0].resources.requests.cpu"},
		{requests("{cpu: -1}"), "Pod default/a: spec.containers[0].resources.requests.cpu"},
		{requests("{cpus: 1}"), `Pod default/a: spec.containers[0].resources.requests: Invalid value: "cpus"`},
		{deployment("web", 2_000_000_000), "Deployment default/web: spec.replicas: 2000000000 takes the input past the limit"},
		{deployment("web", -1), "Deployment default/web: spec.replicas"},
		{strings.Replace(deployment("web", 1), "replicas: 1", "replicas: many", 1), `Deployment default/web: spec.replicas: "many" is not a whole number`},
		{podYAML("a") + podYAML("b"), `line 8: key "apiVersion" already set`},
		{podYAML("a") + "---\nkind: Pod\n\tspec: x\n", "line 10: "},
		{"metadata: {name: a}\n", "the document at line 1 (a): kind: is required"},
		{"{apiVersion: v1, kind: Node., metadata: {name: a}}\n", "Node. a: kind: may hold only the letters"},
		{podJSON("a")[:40], "the JSON ends in the middle"},
		{"kind: Pod\nx: " + strings.Repeat("y", MaxObjectBytes), "an object is larger than the limit"},
	} {
		in := &Input{}
		err := in.Add("in.yaml", []byte(c.text))
		if err == nil {
			_, err = in.Snapshot(catalog.Simulated(), now)
		}
		if err == nil || !strings.HasPrefix(err.Error(), "in.yaml: "+c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestRefusesAHugeFileUnread(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "huge.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := file.Truncate(MaxBytes + 1); err != nil {
		t.Fatal(err)
	}
	if in, err := Read([]string{file.Name()}, nil); err == nil || !strings.Contains(err.Error(), "limit of 8 GiB") || in.bytes > 0 {
		t.Errorf("got %v after %d bytes", err, in.bytes)
	}
}

func TestWarnsOfWhatItPassesOver(t *testing.T) {
	in := parse(t, podYAML("a")+"    resorces: {}\n", podYAML("b"), podYAML("b"))
	for _, want := range []string{`unknown field "spec.containers[0].resorces"`, "Pod default/b replaces"} {
		if !slices.ContainsFunc(in.Warnings, func(w string) bool { return strings.Contains(w, want) }) {
			t.Errorf("no warning %q in %q", want, in.Warnings)
		}
	}
}

func FuzzAdd(f *testing.F) {
	f.Add([]byte(deployment("web", 2) + "\n---\n" + podYAML("a")))
	f.Add([]byte(`{"items": [` + podJSON("a") + `], "kind": "List"}`))
	f.Add([]byte("items:\n" + item("", node("n", "std-2", ""))))
	types := catalog.Simulated()[:1]
	f.Fuzz(func(t *testing.T, data []byte) {
		in := &Input{}
		if err := in.Add("in.yaml", data); err == nil {
			_, _ = in.Snapshot(types, now)
		} else if !strings.HasPrefix(err.Error(), "in.yaml: ") {
			t.Errorf("the error names no file: %v", err)
		}
	})
}
