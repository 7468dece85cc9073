package nodepool_test

import (
	"fmt"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/nodepool"
)

func ExampleFromConfig() {
	id, _ := nodepool.FromConfig(map[string]string{"node_pool": "ml", "datacenter": "dc1", "node_class": "gpu", "other": "x"})
	fmt.Println(id.Key())
	fmt.Println(id.Value())
	fmt.Println(id.IsPoolMember(&api.NodeListStub{NodeClass: "gpu", Datacenter: "dc1", NodePool: "ml"}))
	// Output:
	// combined_identifier
	// node_class:gpu and datacenter:dc1 and node_pool:ml
	// true
}

func TestFromConfig(t *testing.T) {
	if _, err := nodepool.FromConfig(map[string]string{"class": "x"}); err == nil || err.Error() != "node pool identification method required" {
		t.Errorf("with no key: %v", err)
	}
	for _, key := range []string{"node_class", "datacenter", "node_pool"} {
		id, err := nodepool.FromConfig(map[string]string{key: ""})
		if err != nil || id.Key() != key || id.Value() != "" {
			t.Errorf("%s with an empty value: %v, %v", key, id, err)
		}
	}
}

func TestIsPoolMember(t *testing.T) {
	gpu := &api.NodeListStub{NodeClass: "gpu", Datacenter: "dc1", NodePool: "ml"}
	bare := &api.NodeListStub{}
	class := nodepool.ByClass("gpu")
	elsewhere := nodepool.ByDatacenter("dc2")
	for _, c := range []struct {
		id    nodepool.Identifier
		node  *api.NodeListStub
		value string
		want  bool
	}{
		{class, gpu, "gpu", true},
		{class, nil, "gpu", false},
		{nodepool.ByClass("GPU"), gpu, "GPU", false},
		{nodepool.ByClass(""), bare, "", false},
		{nodepool.ByClass("autoscaler-default-pool"), bare, "autoscaler-default-pool", true},
		{nodepool.ByClass("autoscaler-default-pool"), &api.NodeListStub{NodeClass: "autoscaler-default-pool"}, "autoscaler-default-pool", true},
		{nodepool.ByDatacenter("dc*"), gpu, "dc*", false},
		{nodepool.ByDatacenter(""), bare, "", true},
		{nodepool.ByNodePool("all"), gpu, "all", false},
		{nodepool.ByNodePool("default"), bare, "default", false},
		{nodepool.And(class, elsewhere), gpu, "node_class:gpu and datacenter:dc2", false},
		{nodepool.Or(class, elsewhere), gpu, "node_class:gpu or datacenter:dc2", true},
		{nodepool.Or(elsewhere), gpu, "datacenter:dc2", false},
		{nodepool.And(), gpu, "", false},
		{nodepool.Or(), gpu, "", false},
	} {
		if got := c.id.IsPoolMember(c.node); got != c.want || c.id.Value() != c.value {
			t.Errorf("%s %q on %+v = %t, want %q and %t", c.id.Key(), c.id.Value(), c.node, got, c.value, c.want)
		}
	}
}
