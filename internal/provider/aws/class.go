package aws

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	strictjson "sigs.k8s.io/json"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
)

const classKind = "AWSNodeClass"

// class is a node class with its selectors resolved.
type class struct {
	v1alpha1.AWSNodeClassSpec
	name string
	// revision changes with the spec as it was written, and with nothing that was resolved.
	revision       string
	subnets        map[string]ec2types.Subnet // by zone
	securityGroups []string
	images         []image
}

func digest(value any) string {
	text, _ := json.Marshal(value) // only plain data comes here
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:10])
}

func decodeClass(document cloud.NodeClass, nomad bool) (*class, error) {
	c := &class{name: document.Name}
	if len(document.Spec) == 0 {
		return nil, errors.New("it has no spec")
	}
	unknown, err := strictjson.UnmarshalStrict(document.Spec, &c.AWSNodeClassSpec)
	err = errors.Join(append(unknown, err)...)
	if err != nil {
		return nil, err
	}
	lasting := c.AWSNodeClassSpec
	lasting.CapacityReservations = nil
	c.revision = digest(lasting)

	native := v1alpha1.BootstrapAL2023
	if nomad {
		native = v1alpha1.BootstrapNomad
	}
	c.Bootstrap = cmp.Or(c.Bootstrap, native)
	if c.Bootstrap != native && c.Bootstrap != v1alpha1.BootstrapCustom {
		return nil, fmt.Errorf("bootstrap must be %s or Custom for this orchestrator, not %q", native, c.Bootstrap)
	}
	return c, c.check(nomad)
}

// check repeats the rules of the CRD, which a class in a file has not been through.
func (c *class) check(nomad bool) error {
	var faults []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			faults = append(faults, fmt.Errorf(format, args...))
		}
	}
	require(len(c.Subnets) > 0, "subnets is required")
	require(len(c.SecurityGroups) > 0, "securityGroups is required")
	require(c.InstanceProfile != "", "instanceProfile is required")
	require(len(c.Images) > 0 || c.Bootstrap == v1alpha1.BootstrapAL2023, "the %s bootstrap needs images", c.Bootstrap)
	require(c.EKS == v1alpha1.AWSCluster{} || c.Bootstrap == v1alpha1.BootstrapAL2023, "eks is for the AL2023 bootstrap")
	require(nomad || len(c.Nomad.Servers) == 0, "nomad.servers is for Nomad")
	require(c.Nomad.ConfigDir == "" || c.Bootstrap == v1alpha1.BootstrapNomad, "nomad.configDir is for the Nomad bootstrap")
	require(!nomad || c.Kubelet.MaxPods == 0 && len(c.Kubelet.KubeReserved)+len(c.Kubelet.SystemReserved) == 0, "kubelet is for Kubernetes")
	require(c.Kubelet.MaxPods >= 0, "kubelet.maxPods must be positive")
	require(c.Metadata.HopLimit >= 0 && c.Metadata.HopLimit <= 64, "metadataOptions.hopLimit must be from 1 to 64")
	for _, s := range slices.Concat(c.Subnets, c.SecurityGroups, c.CapacityReservations) {
		require((s.ID == "") != (len(s.Tags) == 0), "a selector needs either id or tags")
	}
	for _, i := range c.Images {
		require((i.ID == "") != (i.SSMParameter == ""), "an image needs either id or ssmParameter")
		require(slices.Contains([]string{"", "nvidia", "amd", "neuron"}, i.Accelerator), "accelerator must be nvidia, amd or neuron, not %q", i.Accelerator)
	}
	devices := map[string]bool{}
	for _, d := range c.Disks {
		require(d.SizeGiB > 0, "a disk needs sizeGiB")
		require(!devices[d.Device], "two disks have the device %q", d.Device)
		devices[d.Device] = true
	}
	for _, key := range slices.Sorted(maps.Keys(c.Tags)) {
		require(!strings.HasPrefix(key, "neap.dev/") && !strings.HasPrefix(key, "aws:") && !strings.HasPrefix(key, tagOwnedPrefix), "the tag %s is reserved", key)
	}
	if _, err := base64.StdEncoding.DecodeString(c.EKS.CertificateAuthority); err != nil {
		faults = append(faults, fmt.Errorf("eks.certificateAuthority: %w", err))
	}
	if c.Bootstrap != v1alpha1.BootstrapCustom {
		_, err := splitUserData(c.UserData)
		faults = append(faults, err)
	}
	return errors.Join(faults...)
}
