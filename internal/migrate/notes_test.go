package migrate

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/neap/neap/internal/manifest"
)

func written(t *testing.T, r *Result) string {
	t.Helper()
	var out strings.Builder
	if err := r.Write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// settled returns what is written once the operator has deleted every mark.
func settled(t *testing.T, r *Result) string {
	t.Helper()
	edited := *r
	edited.sources = nil
	return written(t, &edited)
}

// wantRefused also checks that the import fails, and that the file reader refuses its output, exactly if a setting is refused.
func wantRefused(t *testing.T, r *Result, want ...string) {
	t.Helper()
	var got []string
	for _, note := range r.Notes {
		if note.Refused {
			got = append(got, note.Setting)
		}
	}
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	unread := new(manifest.Input).Add("out.yaml", []byte(written(t, r)))
	if refused := len(want) > 0; (r.Err() != nil) != refused || (unread != nil) != refused {
		t.Errorf("the import gives %v and its output %v, with %v refused", r.Err(), unread, want)
	}
}

func TestARefusalMarksItsOwnDocumentAlone(t *testing.T) {
	var r Result
	if err := r.Karpenter(read(t, `
{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: odd}, spec: {futureField: 1}}
---
{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: plain}, spec: {}}`).Peers); err != nil {
		t.Fatal(err)
	}
	wantRefused(t, &r, "spec.futureField")
	for i, want := range []int{1, 0} {
		// This is the check that an API server makes of every object.
		if faults := validation.ValidateAnnotations(r.annotationsOf(r.Pools[i]), field.NewPath("annotations")); len(faults) != want {
			t.Errorf("%s: got %v, want %d faults", r.Pools[i].Name, faults, want)
		}
	}
	if pools := read(t, settled(t, &r)).Pools; len(pools) != 2 {
		t.Errorf("got %d pools once the mark is deleted", len(pools))
	}
}

func TestClusterAutoscalerFlagsThatChooseGroupsAreRefused(t *testing.T) {
	for line, want := range map[string][]string{
		"--expander=least-waste --v=4 --kubeconfig=$(UNSET)": nil,
		"--expander=priority":                                {"--expander=priority"},
		"--expander=grpc,random":                             {"--expander=grpc"},
		"--nodes=1:5:$(GROUP)":                               {"--nodes=1:5:$(GROUP)"},
		"--node-group-auto-discovery=mig:namePrefix=a":       {"--node-group-auto-discovery=mig:namePrefix=a"},
		"--gpu-total=t4:0:8 --status-taint=busy":             {"--gpu-total=t4:0:8", "--status-taint=busy"},
	} {
		var r Result
		if err := r.ClusterAutoscaler(Words("--cloud-provider=aws "+line), nil); err != nil {
			t.Fatal(err)
		}
		wantRefused(t, &r, want...)
	}
}

func TestTheManagementClusterIsCarriedOver(t *testing.T) {
	for line, want := range map[string]string{
		"--kubeconfig=w":   "--cloud=clusterapi --kubeconfig=w",
		"--cloud-config=m": "--cloud=clusterapi --clusterapi-kubeconfig=m",
		"--kubeconfig=w --clusterapi-cloud-config-authoritative":   "--cloud=clusterapi --clusterapi-kubeconfig=in-cluster --kubeconfig=w",
		"--cloud-config=m --clusterapi-cloud-config-authoritative": "--cloud=clusterapi --clusterapi-kubeconfig=m",
	} {
		var r Result
		if err := r.ClusterAutoscaler(Words("--cloud-provider=clusterapi "+line), nil); err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(r.RunFlags, " "); got != want {
			t.Errorf("%s gave %s, want %s", line, got, want)
		}
	}
}

func TestANomadPolicyThatWouldActOtherwiseIsRefused(t *testing.T) {
	var r Result
	err := r.NomadAutoscaler("p.hcl", []byte(`
scaling "batch" {
  max = 9
  policy {
    check "queue" {
      source = "datadog"
      query  = "depth"
      strategy "pass-through" {}
    }
    target "aws-asg" {
      aws_asg_name = "batch"
      node_class   = "batch"
      dry-run      = "true"
    }
  }
}`))
	if err != nil {
		t.Fatal(err)
	}
	wantRefused(t, &r, `check "queue"`, "dry-run")
}
