// Package awsclass says what an AWSNodeClass means and whether it is sound, without a call to AWS.
// The provider and the import hold a class to the same rules through it.
package awsclass

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/provider/aws/userdata"
)

// Bootstrap returns a class's bootstrap, or its default.
func Bootstrap(spec *v1alpha1.AWSNodeClassSpec, nomad bool) v1alpha1.AWSBootstrap {
	if nomad {
		return cmp.Or(spec.Bootstrap, v1alpha1.BootstrapNomad)
	}
	return cmp.Or(spec.Bootstrap, AliasFamily(spec), v1alpha1.BootstrapAL2023)
}

// checker gathers the faults of a class, whose bootstrap has its default.
type checker struct {
	v1alpha1.AWSNodeClassSpec
	nomad  bool
	faults []error
}

func (c *checker) require(ok bool, format string, args ...any) {
	if !ok {
		c.faults = append(c.faults, fmt.Errorf(format, args...))
	}
}

// within takes zero for a field that is not set.
func (c *checker) within(field string, value, low, high int32) {
	c.require(value == 0 || value >= low && value <= high, "%s must be from %d to %d", field, low, high)
}

func (c *checker) oneOf(field, value string, allowed ...string) {
	c.require(value == "" || slices.Contains(allowed, value), "%s must be one of %s, not %q", field, strings.Join(allowed, ", "), value)
}

func exactlyOne(given ...bool) bool {
	return len(slices.DeleteFunc(given, func(set bool) bool { return !set })) == 1
}

// Check repeats the rules of the CRD, which a class in a file has not been through, and adds those that a schema cannot hold.
func Check(spec *v1alpha1.AWSNodeClassSpec, nomad bool) error {
	c := checker{AWSNodeClassSpec: *spec, nomad: nomad}
	c.Bootstrap = Bootstrap(spec, nomad)
	_, ofEKS := Latest(c.Bootstrap)
	switch {
	case c.Bootstrap == v1alpha1.BootstrapCustom:
	case nomad && c.Bootstrap != v1alpha1.BootstrapNomad:
		return fmt.Errorf("bootstrap must be Nomad or Custom under Nomad, not %q", c.Bootstrap)
	case !nomad && !ofEKS:
		return fmt.Errorf("bootstrap must be AL2023, AL2, Bottlerocket or Custom under Kubernetes, not %q", c.Bootstrap)
	}
	c.require(exactlyOne(c.Role != "", c.InstanceProfile != ""), "either role or instanceProfile is required")
	c.require(len(c.Images) > 0 || ofEKS, "the %s bootstrap needs images", c.Bootstrap)
	c.require(c.EKS == v1alpha1.AWSCluster{} || ofEKS || AliasFamily(spec) != "", "eks is for the bootstrap or the alias of an EKS image")
	c.require(nomad || len(c.Nomad.Servers) == 0, "nomad.servers is for Nomad")
	c.require(c.Nomad.ConfigDir == "" || c.Bootstrap == v1alpha1.BootstrapNomad, "nomad.configDir is for the Nomad bootstrap")
	c.within("metadataOptions.hopLimit", c.Metadata.HopLimit, 1, 64)
	for _, key := range slices.Sorted(maps.Keys(c.Tags)) {
		reserved := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
		c.require(!slices.ContainsFunc([]string{"neap.dev/", "aws:", "kubernetes.io/cluster/"}, reserved), "the tag %s is reserved", key)
	}
	c.cluster()
	c.selectors()
	c.images()
	c.disks()
	c.network()
	c.kubelet()
	return errors.Join(append(c.faults, userdata.Check(&c.AWSNodeClassSpec))...)
}

func (c *checker) cluster() {
	_, err := base64.StdEncoding.DecodeString(c.EKS.CertificateAuthority)
	c.require(err == nil, "eks.certificateAuthority: %v", err)
	_, err = netip.ParsePrefix(c.EKS.ServiceCIDR)
	c.require(c.EKS.ServiceCIDR == "" || err == nil, "eks.serviceCIDR: %v", err)
}

func (c *checker) selectors() {
	c.require(len(c.Subnets) > 0, "subnets is required")
	c.require(len(c.SecurityGroups) > 0, "securityGroups is required")
	for _, s := range slices.Concat(c.Subnets, c.SecurityGroups) {
		c.require(s.Owner == "" && s.InstanceMatchCriteria == "", "owner and instanceMatchCriteria are for capacityReservations")
	}
	for _, s := range c.Subnets {
		c.require(exactlyOne(s.ID != "", len(s.Tags) > 0) && s.Name == "", "a subnet needs either id or tags")
	}
	for _, s := range c.SecurityGroups {
		c.require(exactlyOne(s.ID != "", len(s.Tags) > 0, s.Name != ""), "a security group needs one of id, tags and name")
	}
	for _, s := range c.CapacityReservations {
		c.require(exactlyOne(s.ID != "", len(s.Tags) > 0 || s.InstanceMatchCriteria != "") && s.Name == "",
			"a capacity reservation needs either id, or tags or instanceMatchCriteria")
		c.oneOf("instanceMatchCriteria", s.InstanceMatchCriteria, "open", "targeted")
	}
	for _, kind := range c.CapacityReservationTypes {
		c.oneOf("capacityReservationTypes", string(kind), string(v1alpha1.OnDemandReservation), string(v1alpha1.CapacityBlock), string(v1alpha1.InterruptibleReservation))
	}
	if group := c.PlacementGroup; group != nil {
		c.require(exactlyOne(group.ID != "", group.Name != ""), "placementGroup needs either id or name")
	}
}

func (c *checker) images() {
	c.oneOf("imageChoice", c.ImageChoice, v1alpha1.FirstImage, v1alpha1.NewestImage)
	for _, i := range c.Images {
		searched := i.Name != "" || len(i.Tags) > 0
		c.require(exactlyOne(i.ID != "", i.SSMParameter != "", i.Alias != "", searched), "an image needs one of id, ssmParameter, alias, and name or tags")
		c.require(i.Owner == "" || searched, "an image's owner goes with its name or tags")
		c.oneOf("accelerator", i.Accelerator, "nvidia", "amd", "neuron", v1alpha1.AnyAccelerator)
		if i.Alias == "" {
			continue
		}
		alias, err := ParseAlias(i.Alias)
		c.require(err == nil, "%v", err)
		c.require(i.Accelerator == "", "the alias %s has an image for each accelerator, and takes none", i.Alias)
		c.require(err != nil || alias.Family == c.Bootstrap || c.Bootstrap == v1alpha1.BootstrapCustom && !c.nomad,
			"the images of %s do not take the %s bootstrap", i.Alias, c.Bootstrap)
	}
}

func (c *checker) disks() {
	c.oneOf("instanceStore", c.InstanceStore, v1alpha1.InstanceStoreRAID0)
	c.require(c.InstanceStore == "" || c.Bootstrap != v1alpha1.BootstrapNomad, "the Nomad bootstrap sets up no instanceStore; do so in a Custom one")
	devices := map[string]bool{}
	forPods := 0
	for _, d := range c.Disks {
		c.require(d.SizeGiB > 0 || d.SizeGiB == 0 && d.SnapshotID != "", "a disk needs sizeGiB or snapshotID")
		c.require(!devices[d.Device], "two disks have the device %q", d.Device)
		devices[d.Device] = true
		if rate := d.InitializationRate; rate != nil {
			c.require(*rate >= 100 && *rate <= 300, "a disk's initializationRate must be from 100 to 300")
		}
		if d.PodStorage {
			forPods++
		}
	}
	c.require(forPods <= 1, "only one disk may have podStorage")
}

func (c *checker) network() {
	n := c.Network
	c.require(n.ReservedENIs >= 0 && n.PrefixCount >= 0, "network.reservedENIs and network.prefixCount cannot be negative")
	c.require(!c.nomad || n.ReservedENIs == 0 && !n.PrefixDelegation, "network.reservedENIs and network.prefixDelegation are for Kubernetes")
	c.within("network.connectionTracking.tcpEstablishedTimeout", n.ConnectionTracking.TCPEstablishedTimeout, 60, 432000)
	c.within("network.connectionTracking.udpStreamTimeout", n.ConnectionTracking.UDPStreamTimeout, 60, 180)
	c.within("network.connectionTracking.udpTimeout", n.ConnectionTracking.UDPTimeout, 30, 60)
	if len(n.Interfaces) == 0 {
		return
	}
	c.require(!n.EFA, "network takes either efa or interfaces")
	type slot struct{ card, device int32 }
	types := map[slot]string{}
	addressed := 0
	for _, i := range n.Interfaces {
		at := slot{i.Card, i.Device}
		c.require(i.Card >= 0 && i.Device >= 0, "an interface's card and device cannot be negative")
		c.require(types[at] == "", "two interfaces have card %d and device %d", i.Card, i.Device)
		c.oneOf("an interface's type", i.Type, v1alpha1.PlainInterface, v1alpha1.EFAInterface, v1alpha1.EFAOnlyInterface)
		types[at] = cmp.Or(i.Type, v1alpha1.PlainInterface)
		if i.Type != v1alpha1.EFAOnlyInterface {
			addressed++
		}
	}
	primary := types[slot{}]
	c.require(primary != "" && primary != v1alpha1.EFAOnlyInterface, "network.interfaces needs one with card 0 and device 0 that is not efa-only")
	c.require(addressed <= 1 || c.PublicIP == nil || !*c.PublicIP, "EC2 gives no publicIP to an instance that starts with several interfaces")
}
