package nomad

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

func TestLaunchLabels(t *testing.T) {
	for name, test := range map[string]struct {
		spec v1alpha1.NomadPool
		want model.Labels
	}{
		"no settings": {want: model.Labels{model.LabelPool: "web", "team": "shop"}},
		"all settings": {
			spec: v1alpha1.NomadPool{Class: "c", Datacenter: "d", NodePool: "p"},
			want: model.Labels{model.LabelPool: "web", "team": "shop", LabelClass: "c", LabelDatacenter: "d", LabelNodePool: "p"},
		},
		"meta goes before labels, but not before the pool's name": {
			spec: v1alpha1.NomadPool{Meta: map[string]string{"team": "ads", model.LabelPool: "other"}},
			want: model.Labels{model.LabelPool: "web", "team": "ads"},
		},
		"Nomad Autoscaler's name for no class": {
			spec: v1alpha1.NomadPool{Class: "autoscaler-default-pool"},
			want: model.Labels{model.LabelPool: "web", "team": "shop", LabelClass: ""},
		},
	} {
		pool := testPool("web", test.spec)
		pool.Spec.Labels = map[string]string{"team": "shop"}
		if diff := cmp.Diff(test.want, dialect{}.LaunchLabels(pool)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestDescribeSizesAMachineAsNomadWill(t *testing.T) {
	pool := testPool("web", v1alpha1.NomadPool{MHzPerCore: 2500, Reserved: v1alpha1.NomadReserved{CPU: 500, Memory: 1024, Disk: 4096}})
	for name, test := range map[string]struct{ catalog, want model.Resources }{
		"reserves are taken off": {
			model.Resources{model.CPU: 3900, model.Memory: 8192 * mebibyte, model.EphemeralStorage: 10240 * mebibyte, model.Pods: 29},
			model.Resources{model.CPU: 3900, model.MHz: 9250, model.Cores: 3, model.Memory: 7168 * mebibyte, model.EphemeralStorage: 6144 * mebibyte},
		},
		"nothing goes below zero, and a disk with no limit gets none": {
			model.Resources{model.CPU: 100, model.Memory: 512 * mebibyte},
			model.Resources{model.CPU: 100, model.MHz: 0, model.Cores: 0, model.Memory: 0},
		},
	} {
		machine := &model.Machine{Labels: model.Labels{}, Allocatable: test.catalog, Taints: []model.Taint{{Key: "gpu"}}}
		dialect{newMirror(Options{})}.Describe(pool, machine)
		if diff := cmp.Diff(test.want, machine.Allocatable); diff != "" || machine.Taints != nil {
			t.Errorf("%s: the taints are %v\n%s", name, machine.Taints, diff)
		}
	}
}

func TestDescribePutsThePoolBeforeItsClientsAndThoseBeforeDefaults(t *testing.T) {
	pool := testPool("web", v1alpha1.NomadPool{Class: "web", Attributes: map[string]string{"os.name": "declared", "device.gpu.attr.memory": "1 KiB"}})
	m := newMirror(Options{Pools: FixedPools{pool}})
	addClient(t, m, "a", `, "NodeClass": "web",
		"Attributes": {"os.name": "seen", "nomad.version": "1.6.3", "cpu.modelname": "seen", "platform.aws.instance-type": "small"}`)
	addClient(t, m, "b", `, "CreateIndex": 9, "Attributes": {"nomad.version": "of another pool"}`)
	for instanceType, modelName := range map[string]string{"small": "seen", "big": ""} {
		machine := &model.Machine{
			InstanceType: instanceType,
			Labels:       model.Labels{model.LabelArch: "arm64", "attr.unique.hostname": "a"},
			Allocatable:  model.Resources{model.CPU: 1500},
		}
		dialect{m}.Describe(pool, machine)
		for key, want := range map[string]string{
			"attr.os.name": "declared", "device.gpu.attr.memory": "1024", "attr.nomad.version": "1.6.3", "attr.cpu.modelname": modelName,
			"attr.cpu.arch": "arm64", "attr.cpu.numcores": "2", "attr.unique.hostname": "", "meta." + model.LabelPool: "web",
		} {
			if got := machine.Labels[key]; got != want {
				t.Errorf("%s: %s is %q, want %q", instanceType, key, got, want)
			}
		}
	}
}
