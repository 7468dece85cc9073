package explain_test

import (
	"strings"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
	"github.com/neap/neap/internal/plan/plantest"
)

func TestRefusalsSayWhatWouldHelp(t *testing.T) {
	for want, set := range map[string]func(*plantest.Scene, *model.Shape){
		"needs 900 CPUs; the largest has 8 CPUs":      func(_ *plantest.Scene, pod *model.Shape) { pod.Requests[model.CPU] = 900_000 },
		"needs 1 nvidia.com/gpu; no offering has any": func(_ *plantest.Scene, pod *model.Shape) { pod.Requests[model.GPU] = 1 },
		"no offering matches its node selector (topology.kubernetes.io/zone In z)": func(_ *plantest.Scene, pod *model.Shape) {
			pod.NodeRules = []model.NodeRule{plantest.InZone("z")}
		},
		"a new node does not meet the pod's affinity over kubernetes.io/hostname": func(_ *plantest.Scene, pod *model.Shape) { pod.Affinity = plantest.OnHost("nobody") },
		"pool main has a limit of 0 nodes":                                        func(s *plantest.Scene, _ *model.Shape) { s.Pools[0].Limits.Nodes = new(0) },
		"pool main has no offerings":                                              func(s *plantest.Scene, _ *model.Shape) { s.Offerings = nil },
		"does not tolerate the taint gpu": func(s *plantest.Scene, _ *model.Shape) {
			for _, o := range s.Offerings {
				o.Taints = []model.Taint{{Key: "gpu", Effect: model.NoSchedule}}
			}
		},
	} {
		s := plantest.SimpleScene()
		set(s, s.Want("web", 1, 100))
		if got := s.Plan(t).Unschedulable; len(got) != 1 || got[0].Detail != want || got[0].Remedy == "" {
			t.Errorf("got %+v, want %q and a remedy", got, want)
		}
	}
}

func TestAPodWhoseVolumeIsOnOneNodeIsToldToMakeRoomThere(t *testing.T) {
	for key, want := range map[string]string{model.LabelHostname: "make room on the node", model.LabelZone: "allow such machines"} {
		s := plantest.SimpleScene()
		s.Want("db", 1, 100).NodeRules = []model.NodeRule{{Source: "volume data", Volume: true, Terms: []model.Selector{plantest.Having(key, "elsewhere")}}}
		if got := s.Plan(t).Unschedulable; len(got) != 1 || !strings.Contains(got[0].Remedy, want) {
			t.Errorf("with a volume tied by %s, got %+v, want the remedy %q", key, got, want)
		}
	}
}

func TestOfDevicesInDoubtThoseOfAKnownModelAreNamed(t *testing.T) {
	const selector = "fast GPUs"
	for _, known := range []string{"c2", "c4"} {
		s := plantest.NewScene()
		s.Pool("main")
		for _, cpus := range []int{2, 4} {
			o := s.Sell("main", cpus, "a", float64(cpus))
			doubtful := model.DeviceGroup{Driver: "gpu", Count: 1, Doubts: map[string]string{selector: "their speed is not known"}}
			o.Devices = &model.Devices{Predicted: true, Unidentified: o.InstanceType != known, Groups: []model.DeviceGroup{doubtful}}
		}
		request := model.DeviceRequest{Options: []model.DeviceOption{{Selector: selector, Count: 1}}}
		s.Want("train", 1, 100).DeviceClaims = []model.DeviceClaim{{Name: "gpu", Requests: []model.DeviceRequest{request}}}
		if got := s.Plan(t).Unschedulable; len(got) != 1 || !strings.Contains(got[0].Detail, "the devices of a new "+known) {
			t.Errorf("got %+v, want %s named", got, known)
		}
	}
}

func TestAPodBesideAFullGroupIsToldWhatItCouldAgreeTo(t *testing.T) {
	const (
		full  = "group main-c2a has a maximum of 1 node"
		raise = "raise the group's maximum"
		where = " in the pool's requirements, or in the pod"
	)
	for _, test := range []struct {
		name, arch     string
		capacity       model.CapacityType
		most           int
		detail, remedy string
	}{
		{"spot", "amd64", model.Spot, 5,
			full + "; spot machines would do, but it has not asked for those", raise + "; or name neap.dev/capacity-type" + where},
		{"arm64", "arm64", model.OnDemand, 5,
			full + "; arm64 machines would do, but it has not asked for those", raise + "; or name kubernetes.io/arch" + where},
		{"both", "arm64", model.Spot, 5,
			full + "; arm64 spot machines would do, but it has not asked for those",
			raise + "; or name kubernetes.io/arch and neap.dev/capacity-type" + where},
		{"to agree would not help", "amd64", model.Spot, 0, full, raise},
	} {
		s := plantest.NewScene()
		pool := s.Pool("main")
		pool.ArchOnRequest = true
		pool.SpotOnRequest = true
		s.GroupOf(s.Sell("main", 2, "a", 2), 1)
		other := s.Sell("main", 2, "b", 1)
		other.CapacityType = test.capacity
		other.Labels[model.LabelArch] = test.arch
		s.GroupOf(other, test.most)
		s.Want("web", 2, 1500)
		p := s.Plan(t)
		if len(p.Unschedulable) != 1 {
			t.Fatalf("%s: %v wait, want one pod", test.name, p.Unschedulable)
		}
		e, err := plan.WhyPod(s.Snapshot, p, p.Unschedulable[0].Pod)
		if err != nil || len(e.Blockers) != 1 || e.Blockers[0].Detail != test.detail || e.Blockers[0].Remedy != test.remedy {
			t.Errorf("%s: got %+v, %v; want %q and %q", test.name, e, err, test.detail, test.remedy)
		}
	}
}

func TestAPodThatIsRefusedAnAcceleratorIsToldWhatToAgreeTo(t *testing.T) {
	s := plantest.CarefulScene()
	s.Spot(16)
	s.Bargain("gpu", 16).Resort = model.Accelerated
	s.Want("web", 1, 12000)
	if refused := s.Plan(t).Unschedulable; len(refused) != 1 || !strings.Contains(refused[0].Remedy, model.LabelCapacityType) {
		t.Errorf("refused: %+v", refused)
	}
}

func TestAPodThatOnlyStandInsKeepOutIsToldSo(t *testing.T) {
	for millicores, want := range map[int64]bool{0: true, 100: false} {
		s := plantest.CarefulScene()
		s.Pools[0].Limits.Nodes = new(1)
		s.Want("web", 90, millicores).Assumed = model.Resources{model.CPU: 100 - millicores}
		refused := s.Plan(t).Unschedulable
		if len(refused) == 0 || strings.Contains(refused[0].Detail, "the scheduler may still start it") != want {
			t.Errorf("with a request of %dm, refused: %+v", millicores, refused)
		}
	}
}

func TestARefusalAsksForNoMoreConsentThanItNeeds(t *testing.T) {
	s := plantest.CarefulScene()
	s.Arm(16)
	both := s.Spot(16)
	both.Labels[model.LabelArch] = "arm64"
	both.Price = 1
	s.Want("web", 1, 12000)
	if refused := s.Plan(t).Unschedulable; len(refused) != 1 || !strings.HasPrefix(refused[0].Detail, "only arm64 machines") {
		t.Errorf("refused: %+v", refused)
	}
}

func TestAPodThatLacksDevicesIsToldWhatWouldHelp(t *testing.T) {
	for want, set := range map[string]func(*plantest.Scene, *model.Shape){
		"start one node that runs the driver tpu.example.com": func(_ *plantest.Scene, pod *model.Shape) {
			pod.Requests[model.DevicesOf("tpu.example.com")] = 1
		},
		"use a resource claim": func(s *plantest.Scene, pod *model.Shape) {
			pod.Requests[model.GPU] = 1
			for _, o := range s.Offerings {
				o.Allocatable[model.GPU] = 1
				o.Devices = &model.Devices{Unadvertised: []model.Resource{model.GPU}}
			}
		},
	} {
		s := plantest.SimpleScene()
		set(s, s.Want("train", 1, 100))
		if got := s.Plan(t).Unschedulable; len(got) != 1 || !strings.HasPrefix(got[0].Remedy, want) {
			t.Errorf("got %+v, want the remedy %q", got, want)
		}
	}
}
