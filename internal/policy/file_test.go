package policy

import (
	"strings"
	"testing"
)

func TestWhatIsNoClusterPolicyIsSkipped(t *testing.T) {
	const sizing = "policy {\ncheck \"peak\" {\nstrategy \"app-sizing-max\" {}\n}\n}"
	for body, want := range map[string]string{
		`type = "horizontal"`:                              "it scales a task group",
		"type = \"vertical_cpu\"\n" + sizing:               "it sizes a task",
		"type = \"vertical_mem\"\n" + sizing:               "it sizes a task",
		"enabled = false\n" + sizing:                       "not enabled",
		"max = 4\npolicy {\ntarget \"nomad-target\" {}\n}": "it scales a task group",
		"max = 4\ntype = \"cluster\"\npolicy {\ntarget \"jobs\" {\nJob = \"shop\"\nGroup = \"web\"\n}\n}": "it scales a task group",
	} {
		file, err := Parse("p.hcl", []byte("scaling \"app\" {\n"+body+"\n}\n"+full))
		if err != nil || len(file.Policies) != 1 || len(file.Skipped) != 1 {
			t.Errorf("%s: got %+v, %v", body, file, err)
			continue
		}
		if got := file.Skipped[0]; got.Object != `scaling "app"` || !strings.Contains(got.Why, want) {
			t.Errorf("%s: got %+v, want %q", body, got, want)
		}
	}
}

func TestJSONEncode(t *testing.T) {
	for name, text := range map[string]string{
		"p.hcl": strings.NewReplacer(
			`"percentage-allocated_cpu"`, "jsonencode({metric = \"cpu\", over = [1, 5]})\nsource = \"other\"",
			`"batch-asg"`, "jsonencode(7)").Replace(full),
		"p.json": strings.NewReplacer(
			`"percentage-allocated_cpu"`, `"${jsonencode({metric = \"cpu\", over = [1, 5]})}", "source": "other"`,
			`"batch-asg"`, `"${jsonencode(7)}"`).Replace(fullJSON),
	} {
		file, err := Parse(name, []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if p := file.Policies[0]; p.Checks[0].Query != `{"metric":"cpu","over":[1,5]}` || p.Target.Group != "7" {
			t.Errorf("%s: got %+v", name, p)
		}
	}
}

func TestHasScaling(t *testing.T) {
	for text, want := range map[string]bool{
		full:                                     true,
		fullJSON:                                 true,
		`scaling "GPU clients" {`:                true,
		`scaling batch {`:                        true,
		`{"//": "a \"comment\"", "scaling": {}}`: true,
		`scaling_config {`:                       false,
		`# scaling "batch" {`:                    false,
		"spec:\n  scaling: {min: 1}":             false,
		`{"spec": {"scaling": {}}}`:              false,
	} {
		if HasScaling([]byte(text)) != want {
			t.Errorf("%s: got %t", text, !want)
		}
	}
}
