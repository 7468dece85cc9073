package manifest

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/internal/alias"
)

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestGzippedFilesAreRead(t *testing.T) {
	dir := folder(t, map[string]string{"a.json.gz": gzipped(podJSON("a")), "b.GZ": gzipped(podYAML("b")), "chart.tgz": gzipped("x")})
	in, err := Read([]string{dir, "-"}, strings.NewReader(gzipped(podYAML("c"))))
	if err != nil || names(in) != "a b c" || !strings.Contains(fmt.Sprint(in.Warnings), "chart.tgz: passed over") {
		t.Errorf("got %q, %q, %v", names(in), in.Warnings, err)
	}
	whole := gzipped(podYAML("a") + "---\n" + podYAML("b"))
	if err := new(Input).Add("cut.gz", []byte(whole[:len(whole)-10])); !errors.Is(err, errCutShort) {
		t.Errorf("a file that was cut short gives %v", err)
	}
}

func TestAKustomizationIsRefused(t *testing.T) {
	dir := folder(t, map[string]string{
		"base/pod.yaml": podYAML("a"), "base/kustomization.yaml": "resources: [pod.yaml]", "Kustomization": "resources: [base]",
	})
	for path, want := range map[string]string{dir: dir, filepath.Join(dir, "base", "kustomization.yaml"): filepath.Join(dir, "base")} {
		if _, err := Read([]string{path}, nil); !strings.Contains(fmt.Sprint(err), "kustomize build "+want+",") {
			t.Errorf("%s gives %v", path, err)
		}
	}
	err := new(Input).Add("pipe", []byte("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n"))
	if !strings.Contains(fmt.Sprint(err), "kustomize build") {
		t.Errorf("a document gives %v", err)
	}
}

func TestAnchorsReachThroughALargeList(t *testing.T) {
	const pods = 6000
	var list strings.Builder
	list.WriteString("apiVersion: v1\nkind: List\nitems:\n")
	list.WriteString("- &pod {kind: Pod, metadata: {name: first}, spec: &spec {containers: [{name: c, resources: {requests: {cpu: 1}}}]}}\n")
	for i := range pods {
		if i == pods-1000 {
			list.WriteString("- kind: Pod # a && b\n  metadata: {name: late}\n  spec: &spec\n    containers: [{name: c, resources: {requests: {cpu: 2}}}]\n")
		}
		fmt.Fprintf(&list, "- <<: *pod\n  metadata: {name: p%d, labels: {glob: '*pod', yes: 'no'}}\n  spec: *spec\n", i)
	}
	cpus := int64(0)
	for _, pod := range each[*corev1.Pod](parse(t, list.String())) {
		cpus += pod.Spec.Containers[0].Resources.Requests.Cpu().Value()
	}
	if want := int64(1 + pods - 1000 + 2*1001); cpus != want {
		t.Errorf("the pods ask for %d CPUs, want %d", cpus, want)
	}
	if err := new(Input).Add("in.yaml", []byte(list.String()+"---\nkind: Pod\nspec: *spec\n")); !strings.Contains(fmt.Sprint(err), "unknown anchor") {
		t.Errorf("an anchor of another document gives %v", err)
	}
}

func TestAliasesCannotExhaustMemory(t *testing.T) {
	long := "&a " + strings.Repeat("x", 100_000)
	doubling := "a0: &a0 [x, x]\n"
	for i := range 70 {
		doubling += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for name, text := range map[string]string{
		"one document":   "kind: ConfigMap\nlong: " + long + "\nmany: [" + strings.Repeat("*a,", 30_000) + "]\n",
		"a large list":   "kind: List\nitems:\n- {kind: ConfigMap, long: " + long + "}\n" + strings.Repeat("- {kind: ConfigMap, long: *a}\n", 30_000),
		"many documents": strings.Repeat("---\nkind: ConfigMap\nlong: &a "+strings.Repeat("x", 5000)+"\nmany: ["+strings.Repeat("*a,", 1500)+"]\n", 100),
		"doubling":       doubling,
	} {
		if err := new(Input).Add("in.yaml", []byte(text)); !errors.Is(err, alias.ErrTooLarge) {
			t.Errorf("%s gives %v", name, err)
		}
	}
	if err := new(Input).Add("in.yaml", []byte("a: &a [*a]")); !strings.Contains(fmt.Sprint(err), "itself") {
		t.Errorf("an endless alias gives %v", err)
	}
}
