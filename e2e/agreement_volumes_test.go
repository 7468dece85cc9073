//go:build e2e

package e2e

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
)

const (
	diskDriver  = "disk.csi.example.com"
	diskZoneKey = "topology.disk.csi.example.com/zone"
)

var (
	wellKnownTopology = []string{
		corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion,
	}
	anyTopology = append([]string{diskZoneKey}, wellKnownTopology...)
	singleNode  = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
)

func (fc *fitCase) addVolume(driver, class string) *corev1.PersistentVolume {
	pv := &corev1.PersistentVolume{ObjectMeta: fc.meta(""), Spec: corev1.PersistentVolumeSpec{
		Capacity: amounts(corev1.ResourceStorage, 2), AccessModes: singleNode, StorageClassName: class,
	}}
	pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: pv.Name}
	fc.objects = append(fc.objects, pv)
	return pv
}

// addClaim adds a claim that is bound to the volume or, with none, waits for one of the class.
func (fc *fitCase) addClaim(pv *corev1.PersistentVolume, class string) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: fc.meta("home"), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: singleNode, StorageClassName: &class, Resources: corev1.VolumeResourceRequirements{Requests: amounts(corev1.ResourceStorage, 2)},
	}}
	if pv != nil {
		claim.Spec.VolumeName = pv.Name
		claim.Annotations = map[string]string{volume.AnnBindCompleted: "yes"}
		pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name}
	}
	fc.objects = append(fc.objects, claim)
	return claim
}

func (fc *fitCase) addClass(provisioner string) *storagev1.StorageClass {
	class := &storagev1.StorageClass{ObjectMeta: fc.meta(""), Provisioner: provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)}
	fc.objects = append(fc.objects, class)
	return class
}

func mount(pod *corev1.Pod, claim string) {
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
		Name: claim, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}},
	})
}

func (fc *fitCase) volumeZones() {
	labelled := fc.chance(88)
	for _, key := range anyTopology {
		if labelled && fc.chance(80) {
			fc.nodes[0].Labels[key] = pick(fc, "a", "a", "a", "b")
		}
	}
	places := func() []string { return pick(fc, []string{"a"}, []string{"a"}, []string{"b"}, []string{"a", "b"}) }
	confine := func(pv *corev1.PersistentVolume) {
		required := &corev1.NodeSelector{}
		for range 1 + fc.IntN(2) {
			required.NodeSelectorTerms = append(required.NodeSelectorTerms, corev1.NodeSelectorTerm{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: pick(fc, anyTopology...), Operator: "In", Values: places()}},
			})
		}
		pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: required}
	}
	claim := "missing"
	switch kind := fc.IntN(20); {
	case kind < 2:
		// The driver gives a machine that has no zone an empty label, whatever the well-known one says.
		fc.nodes[0].Labels["neap.dev/pool"] = "general"
		fc.nodes[0].Labels[corev1.LabelTopologyZone] = pick(fc, "0", "1", "a")
		fc.nodes[0].Labels[diskZoneKey] = pick(fc, "", "a")
		pv := fc.addVolume(diskDriver, "")
		confineTo(pv, diskZoneKey, pick(fc, "", "a"))
		claim = fc.addClaim(pv, "").Name
	case kind < 6:
		pv := fc.addVolume(diskDriver, "")
		confine(pv)
		claim = fc.addClaim(pv, "").Name
	case kind < 11:
		pv := fc.addVolume(diskDriver, "")
		pv.Labels[pick(fc, wellKnownTopology...)] = pick(fc, "a", "b", "a__b", "b__c")
		claim = fc.addClaim(pv, "").Name
	case kind < 16:
		class := fc.addClass(diskDriver)
		for range fc.IntN(3) {
			class.AllowedTopologies = append(class.AllowedTopologies, corev1.TopologySelectorTerm{
				MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: anyTopology[len(class.AllowedTopologies)+fc.IntN(2)*2], Values: places()}},
			})
		}
		if fc.chance(15) {
			class.VolumeBindingMode = new(storagev1.VolumeBindingImmediate)
		}
		claim = fc.addClaim(nil, class.Name).Name
	case kind < 19:
		class := fc.addClass(volume.NotSupportedProvisioner)
		pv := fc.addVolume(diskDriver, class.Name)
		pv.Spec.Capacity = amounts(corev1.ResourceStorage, pick(fc, 1, 2, 2, 3))
		pv.Status.Phase = corev1.VolumeAvailable
		confine(pv)
		claim = fc.addClaim(nil, class.Name).Name
	}
	mount(fc.probe, claim)
}

func (fc *fitCase) attachLimits() {
	node := fc.nodes[0]
	driver := storagev1.CSINodeDriver{Name: diskDriver, NodeID: "node"}
	if fc.chance(90) {
		driver.Allocatable = &storagev1.VolumeNodeResources{Count: new(1 + fc.Int32N(2))}
	}
	fc.objects = append(fc.objects, &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name}, Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{driver}},
	})
	newClaim := func() string {
		return fc.addClaim(fc.addVolume(pick(fc, diskDriver, diskDriver, diskDriver, "other.csi.example.com"), ""), "").Name
	}
	attached := []string{newClaim(), newClaim()}[:1+fc.IntN(2)]
	resident := fc.addResident(node, "home")
	for _, claim := range attached {
		mount(resident, claim)
	}
	if fc.chance(40) {
		mount(fc.probe, attached[0])
	}
	if fc.chance(60) {
		mount(fc.probe, newClaim())
	} else if fc.chance(70) {
		mount(fc.probe, fc.addClaim(nil, fc.addClass(diskDriver).Name).Name)
	}
}

func confineTo(pv *corev1.PersistentVolume, key, value string) {
	pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: "In", Values: []string{value}}},
	}}}}
}

// freeVolumes has the probe's claims compete for volumes. No two of those have one size, as the scheduler would choose either.
func (fc *fitCase) freeVolumes() {
	class := fc.addClass(volume.NotSupportedProvisioner).Name
	for size := range 2 + fc.IntN(3) {
		pv := fc.addVolume(diskDriver, class)
		pv.Spec.Capacity = amounts(corev1.ResourceStorage, 2+size)
		pv.Status.Phase = corev1.VolumeAvailable
		pv.Labels["speed"] = pick(fc, "fast", "slow")
		confineTo(pv, corev1.LabelHostname, fc.nodes[0].Name)
		switch fc.IntN(16) {
		case 0:
			confineTo(pv, corev1.LabelHostname, "elsewhere")
		case 1:
			pv.Spec.VolumeMode = new(corev1.PersistentVolumeBlock)
		case 2:
			pv.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}
		case 3:
			pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "home", Name: "another"}
		}
	}
	for range 2 + fc.IntN(2) {
		claim := fc.addClaim(nil, class)
		claim.Spec.Resources.Requests = amounts(corev1.ResourceStorage, 1+fc.IntN(3))
		if fc.chance(20) {
			claim.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"speed": "fast"}}
		}
		mount(fc.probe, claim.Name)
	}
}

// accessModes has another pod use the probe's claim. That pod is never terminating: Neap plans for the moment when it has gone.
func (fc *fitCase) accessModes() {
	pv := fc.addVolume(diskDriver, "")
	claim := fc.addClaim(pv, "")
	pv.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{pick(fc, corev1.ReadWriteOncePod, corev1.ReadWriteOncePod, corev1.ReadWriteOnce)}
	claim.Spec.AccessModes = pv.Spec.AccessModes
	mount(fc.probe, claim.Name)
	user := fc.addResident(pick(fc, fc.nodes[0], fc.addNode()), pick(fc, "home", "home", "home", "home", "near"))
	delete(user.Annotations, terminating)
	mount(user, claim.Name)
}
