package userdata

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/pelletier/go-toml/v2"

	"github.com/neap/neap/api/v1alpha1"
)

// table is TOML of any shape. The user's settings pass through as one, so that a new release's need no change here.
type table = map[string]any

// bottlerocket is the part of Bottlerocket's settings that Neap sets.
type bottlerocket struct {
	Settings struct {
		Kubernetes kubernetesSettings          `toml:"kubernetes"`
		Commands   map[string]bootstrapCommand `toml:"bootstrap-commands,omitempty"`
	} `toml:"settings"`
}

type kubernetesSettings struct {
	ClusterName string              `toml:"cluster-name"`
	APIServer   string              `toml:"api-server"`
	Certificate string              `toml:"cluster-certificate"`
	DNS         []string            `toml:"cluster-dns-ip,omitempty"`
	Labels      map[string]string   `toml:"node-labels,omitempty"`
	Taints      map[string][]string `toml:"node-taints,omitempty"`

	MaxPods                 int32             `toml:"max-pods,omitempty"`
	KubeReserved            map[string]string `toml:"kube-reserved,omitempty"`
	SystemReserved          map[string]string `toml:"system-reserved,omitempty"`
	EvictionHard            map[string]string `toml:"eviction-hard,omitempty"`
	EvictionSoft            map[string]string `toml:"eviction-soft,omitempty"`
	EvictionSoftGracePeriod map[string]string `toml:"eviction-soft-grace-period,omitempty"`
	EvictionMaxPodGrace     *int32            `toml:"eviction-max-pod-grace-period,omitempty"`
	// Every release takes these two as text, and only later ones as numbers.
	ImageGCHigh string `toml:"image-gc-high-threshold-percent,omitempty"`
	ImageGCLow  string `toml:"image-gc-low-threshold-percent,omitempty"`
	CPUCFSQuota *bool  `toml:"cpu-cfs-quota-enforced,omitempty"`
}

type bootstrapCommand struct {
	Commands  [][]string `toml:"commands"`
	Mode      string     `toml:"mode"`
	Essential bool       `toml:"essential"`
}

// instanceStore runs at every boot, as a stop empties the disks. On a type that has none, both commands do nothing.
var instanceStore = bootstrapCommand{Mode: "always", Essential: true, Commands: [][]string{
	{"apiclient", "ephemeral-storage", "init"},
	{"apiclient", "ephemeral-storage", "bind", "--dirs", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods"},
}}

// ownSettings parses a class's user data, and refuses the settings that would make a node other than Neap plans it.
func ownSettings(class *v1alpha1.AWSNodeClassSpec) (table, error) {
	own := table{}
	if err := toml.Unmarshal([]byte(class.UserData), &own); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			err = fmt.Errorf("line %d: %w", line, err)
		}
		return nil, fmt.Errorf("userData must be TOML for Bottlerocket: %w", err)
	}
	if err := merge(own, table{"settings": table{"kubernetes": table{}}}, ""); err != nil {
		return nil, err
	}
	kubernetes := kubernetesTable(own)
	switch {
	case len(own) > 1:
		return nil, errors.New("userData has keys outside the table settings, with which Bottlerocket would not start")
	case kubernetes["node-taints"] != nil:
		return nil, errors.New("userData sets node-taints; they belong in the pool, where Neap plans by them")
	case kubernetes["max-pods"] != nil && class.Kubelet.MaxPods == 0:
		return nil, errors.New("userData sets max-pods; that belongs in kubelet.maxPods, where Neap plans by it")
	}
	return own, nil
}

// kubernetesTable is for what ownSettings returns and for Neap's own settings, which always have one.
func kubernetesTable(own table) table { return own["settings"].(table)["kubernetes"].(table) }

// merge puts the entries of over into base, table by table.
func merge(base, over table, path string) error {
	for key, value := range over {
		inner, isTable := value.(table)
		if !isTable || base[key] == nil {
			base[key] = value
			continue
		}
		existing, isTable := base[key].(table)
		if !isTable {
			return fmt.Errorf("userData: %s%s must be a table", path, key)
		}
		if err := merge(existing, inner, path+key+"."); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) bottlerocketSettings() (string, error) {
	merged, err := ownSettings(n.Class)
	if err != nil {
		return "", err
	}
	var doc bottlerocket
	doc.Settings.Kubernetes = n.kubernetesSettings()
	// Left to itself, Bottlerocket asks the EKS API for this at boot, which a private cluster cannot reach.
	if len(doc.Settings.Kubernetes.DNS) == 0 && kubernetesTable(merged)["cluster-dns-ip"] == nil {
		doc.Settings.Kubernetes.DNS, err = defaultDNS(n.Class.EKS.ServiceCIDR)
		if err != nil {
			return "", err
		}
	}
	if n.Class.InstanceStore == v1alpha1.InstanceStoreRAID0 {
		// Commands run in the order of their names, and the user's may need the disks.
		doc.Settings.Commands = map[string]bootstrapCommand{"000-neap-instance-store": instanceStore}
	}
	text, err := toml.Marshal(doc)
	if err != nil {
		return "", err
	}
	var neaps table
	if err := toml.Unmarshal(text, &neaps); err != nil {
		return "", err
	}
	// Neap plans by the class's own, so no entry of the user's may stay beside them.
	for _, name := range []string{"kube-reserved", "system-reserved", "eviction-hard", "eviction-soft", "eviction-soft-grace-period"} {
		if kubernetesTable(neaps)[name] != nil {
			delete(kubernetesTable(merged), name)
		}
	}
	if err := merge(merged, neaps, ""); err != nil {
		return "", err
	}
	text, err = toml.Marshal(merged)
	return string(text), err
}

func (n *Node) kubernetesSettings() kubernetesSettings {
	taints := map[string][]string{}
	for _, taint := range n.Taints {
		taints[taint.Key] = append(taints[taint.Key], taint.Value+":"+string(taint.Effect))
	}
	k := n.Class.Kubelet
	return kubernetesSettings{
		ClusterName:             n.Class.EKS.Name,
		APIServer:               n.Class.EKS.Endpoint,
		Certificate:             n.Class.EKS.CertificateAuthority,
		DNS:                     k.ClusterDNS,
		Labels:                  n.kubeletLabels(),
		Taints:                  taints,
		MaxPods:                 n.MaxPods,
		KubeReserved:            amountTexts(k.KubeReserved),
		SystemReserved:          amountTexts(k.SystemReserved),
		EvictionHard:            k.EvictionHard,
		EvictionSoft:            k.EvictionSoft,
		EvictionSoftGracePeriod: durationTexts(k.EvictionSoftGracePeriod),
		EvictionMaxPodGrace:     k.EvictionMaxPodGracePeriod,
		ImageGCHigh:             textOf(k.ImageGCHighThresholdPercent),
		ImageGCLow:              textOf(k.ImageGCLowThresholdPercent),
		CPUCFSQuota:             k.CPUCFSQuota,
	}
}

// defaultDNS returns the tenth address of the service range, which EKS gives to the cluster's DNS.
func defaultDNS(serviceCIDR string) ([]string, error) {
	services, err := netip.ParsePrefix(serviceCIDR)
	if err != nil {
		return nil, fmt.Errorf("the cluster's service range: %w", err)
	}
	address := services.Masked().Addr()
	for range 10 {
		address = address.Next()
	}
	return []string{address.String()}, nil
}
