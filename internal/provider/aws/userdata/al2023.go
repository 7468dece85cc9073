package userdata

import (
	"encoding/json"

	"sigs.k8s.io/yaml"
)

// nodeConfig is the part of nodeadm's NodeConfig that Neap sets.
type nodeConfig struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Spec       struct {
		Cluster struct {
			Name                 string `json:"name"`
			Endpoint             string `json:"apiServerEndpoint"`
			CertificateAuthority string `json:"certificateAuthority"`
			CIDR                 string `json:"cidr"`
		} `json:"cluster"`
		Instance struct {
			LocalStorage struct {
				Strategy string `json:"strategy"`
			} `json:"localStorage"`
		} `json:"instance,omitzero"`
		Kubelet struct {
			Config map[string]json.RawMessage `json:"config,omitempty"`
			Flags  []string                   `json:"flags"`
		} `json:"kubelet"`
	} `json:"spec"`
}

func (n *Node) nodeConfig() (part, error) {
	config, err := n.kubeletConfig()
	if err != nil {
		return part{}, err
	}
	doc := nodeConfig{APIVersion: "node.eks.aws/v1alpha1", Kind: "NodeConfig"}
	doc.Spec.Cluster.Name = n.Class.EKS.Name
	doc.Spec.Cluster.Endpoint = n.Class.EKS.Endpoint
	doc.Spec.Cluster.CertificateAuthority = n.Class.EKS.CertificateAuthority
	doc.Spec.Cluster.CIDR = n.Class.EKS.ServiceCIDR
	doc.Spec.Instance.LocalStorage.Strategy = n.Class.InstanceStore
	doc.Spec.Kubelet.Config = config
	doc.Spec.Kubelet.Flags = n.markFlags()
	text, err := yaml.Marshal(doc)
	return newPart(typeNodeConfig, string(text)), err
}

// kubeletConfig returns fields of a KubeletConfiguration, whose names the class's settings already have.
func (n *Node) kubeletConfig() (fields map[string]json.RawMessage, err error) {
	kubelet := n.Class.Kubelet
	if kubelet.Extra != nil {
		if err := json.Unmarshal(kubelet.Extra.Raw, &fields); err != nil {
			return nil, err
		}
	}
	kubelet.Extra = nil
	kubelet.MaxPods = n.MaxPods
	text, err := json.Marshal(kubelet)
	if err == nil {
		err = json.Unmarshal(text, &fields)
	}
	return fields, err
}
