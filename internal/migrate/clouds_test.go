package migrate

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/internal/expect"
	"github.com/neap/neap/internal/manifest"
)

// outcome spells the flags for the cloud, and the settings that were refused.
func outcome(r *Result) string {
	words := slices.DeleteFunc(slices.Clone(r.RunFlags), func(flag string) bool { return strings.HasPrefix(flag, "--nomad") })
	for _, note := range r.Notes {
		if note.Refused {
			words = append(words, "refused:"+note.Setting)
		}
	}
	return strings.Join(words, " ")
}

func TestClusterAutoscalerOnGoogleAndAzure(t *testing.T) {
	const group = "--nodes=1:5:https://content.googleapis.com/compute/v1/projects/"
	for _, c := range []struct{ args, env, want string }{
		{
			args: group + "shop/zones/us-central1-a/instanceGroups/web " + group + "shop/zones/us-central1-b/instanceGroups/web",
			want: "--cloud=gce --gce-project=shop --gce-group=1:5:us-central1-a/web --gce-group=1:5:us-central1-b/web --gce-location=us-central1",
		},
		{
			args: "--cloud-provider=gce --node-group-auto-discovery=mig:namePrefix=web,min=0,max=9",
			want: "--cloud=gce --gce-location=YOUR-ZONE --gce-discovery=namePrefix=web,min=0,max=9",
		},
		{args: "--regional --nodes=1:5:web", want: "--cloud=gce --gce-location=YOUR-REGION refused:--nodes=1:5:web"},
		{
			args: "--cloud-provider=azure --nodes=0:3:web --node-group-auto-discovery=label:a=b --node-group-auto-discovery=label:c=d,max=4",
			env:  "ARM_SUBSCRIPTION_ID=0a ARM_RESOURCE_GROUP=MC_shop ARM_VM_TYPE=vmss ARM_CLIENT_SECRET=secret",
			want: "--cloud=azure --azure-subscription=0a --azure-resource-group=MC_shop --azure-group=0:3:web --azure-discovery=a=b,c=d,max=4",
		},
		{
			args: "--cloud-provider=azure --nodes=0:3:web:Deallocate",
			env:  "ARM_VM_TYPE=standard ARM_CLOUD=AzureChinaCloud",
			want: "--cloud=azure --azure-subscription=YOUR-SUBSCRIPTION --azure-resource-group=YOUR-RESOURCE-GROUP " +
				"--azure-endpoint=management=https://management.chinacloudapi.cn refused:ARM_VM_TYPE=standard refused:--nodes=0:3:web:Deallocate",
		},
	} {
		container := corev1.Container{Args: strings.Fields(c.args)}
		for pair := range strings.FieldsSeq(c.env) {
			name, value, _ := strings.Cut(pair, "=")
			container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: value})
		}
		var r Result
		expect.Must(t, r.ClusterAutoscaler(argumentsOf(container), nil))
		expect.Equal(t, c.args, outcome(&r), c.want)
	}
}

func TestAKindOfAzureGroupThatTheInputLacksIsNoted(t *testing.T) {
	var r Result
	expect.Must(t, r.ClusterAutoscaler([]string{"--cloud-provider=azure"}, nil))
	expect.Equal(t, "noted", slices.ContainsFunc(r.Notes, func(note Note) bool { return note.Setting == "ARM_VM_TYPE" }), true)
}

func TestAPriorityForAGroupsURLIsRefused(t *testing.T) {
	priorities := manifest.Document{JSON: []byte(`{"data": {"priorities": "10: ['.*instanceGroups/web.*']\n20: ['.*spot.*']"}}`)}
	priorities.Kind = "ConfigMap"
	var r Result
	expect.Must(t, r.ClusterAutoscaler([]string{"--cloud-provider=gce", "--expander=priority"}, []manifest.Document{priorities}))
	expect.Equal(t, "refusals", strings.Count(outcome(&r), "refused:the priority pattern"), 1)
}

func TestNomadAutoscalerOnGoogleAndAzure(t *testing.T) {
	const (
		zonal    = `"gce-mig" { project = "shop", zone = "us-central1-a", mig_name = "web" }`
		regional = `"gce-mig" { region = "us-central1", mig_name = "batch" }`
		scaleSet = `"azure-vmss" { resource_group = "shop", vm_scale_set = "Clients" }`
	)
	for _, c := range []struct {
		targets []string
		// listed is what the provider calls the first group.
		listed, want string
	}{
		{[]string{zonal, regional}, "us-central1-a/web", "--cloud=gce --gce-project=shop --gce-location=us-central1 --gce-group=0:8:us-central1-a/web --gce-group=0:8:us-central1/batch"},
		{
			[]string{`"gce-mig" { mig_name = "web" }`, regional}, "us-central1-f/web",
			"--cloud=gce --gce-project=YOUR-PROJECT --gce-location=us-central1 --gce-group=0:8:web --gce-group=0:8:us-central1/batch",
		},
		{
			[]string{scaleSet, strings.Replace(scaleSet, "shop", "other", 1)}, "clients",
			"--cloud=azure --azure-subscription=YOUR-SUBSCRIPTION --azure-resource-group=shop --azure-group=0:8:Clients refused:resource_group other refused:target",
		},
		{
			[]string{scaleSet, strings.ToLower(scaleSet)}, "CLIENTS",
			"--cloud=azure --azure-subscription=YOUR-SUBSCRIPTION --azure-resource-group=shop --azure-group=0:8:Clients --azure-group=0:8:clients refused:target",
		},
		{
			[]string{zonal, zonal}, "us-central1-a/web",
			"--cloud=gce --gce-project=shop --gce-location=us-central1 --gce-group=0:8:us-central1-a/web refused:target",
		},
	} {
		var r Result
		for i, target := range c.targets {
			block := strings.NewReplacer(", ", "\n", "{ ", "{\n", " }", "\n}").Replace(target)
			expect.Must(t, r.NomadAutoscaler("p.hcl", fmt.Appendf(nil, "scaling \"p%d\" {\nmin = 2\nmax = 8\npolicy {\ntarget %s\n}\n}", i, block)))
		}
		expect.Equal(t, c.targets[0], outcome(&r), c.want)
		expect.Equal(t, "its pool claims "+c.listed, regexp.MustCompile("^(?:"+r.Pools[0].Spec.Groups.Match[0]+")$").MatchString(c.listed), true)
	}
}

func TestATargetThatNamesNoGroupGetsAPlaceholder(t *testing.T) {
	for plugin, want := range map[string]string{
		"aws-asg": "--aws-group=YOUR-GROUP", "gce-mig": "--gce-group=0:8:YOUR-GROUP", "azure-vmss": "--azure-group=0:8:YOUR-GROUP",
	} {
		var r Result
		expect.Must(t, r.NomadAutoscaler("p.hcl", fmt.Appendf(nil, "scaling \"p\" {\nmax = 8\npolicy {\ntarget %q {}\n}\n}", plugin)))
		if !strings.Contains(r.command(), want) || !strings.Contains(fmt.Sprint(r.Notes), "the name of the group") {
			t.Errorf("%s: got %s, and %v", plugin, r.command(), r.Notes)
		}
	}
}
