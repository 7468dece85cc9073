package translate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/component-helpers/storage/volume"

	"github.com/neap/neap/internal/model"
)

// The CSI drivers that have taken over the provisioners once built into Kubernetes.
const (
	driverEBS   = "ebs.csi.aws.com"
	driverGCE   = "pd.csi.storage.gke.io"
	driverAzure = "disk.csi.azure.com"
)

var migratedProvisioners = map[string]string{
	"kubernetes.io/aws-ebs":    driverEBS,
	"kubernetes.io/gce-pd":     driverGCE,
	"kubernetes.io/azure-disk": driverAzure,
}

// Claims returns the names of the PersistentVolumeClaims on which the pod's translation depends.
func Claims(pod *corev1.Pod) []string {
	var names []string
	for i := range pod.Spec.Volumes {
		if v := &pod.Spec.Volumes[i]; v.PersistentVolumeClaim != nil {
			names = append(names, v.PersistentVolumeClaim.ClaimName)
		} else if v.Ephemeral != nil {
			names = append(names, ephemeral.VolumeClaimName(pod, v))
		}
	}
	return names
}

// addVolumes adds the rules and slots of the pod's volumes, and returns the first that can be had nowhere.
func (t *Translator) addVolumes(shape *model.Shape, pod *corev1.Pod) *model.Blocker {
	var refused *model.Blocker
	var contested contestedClaims
	for i := range pod.Spec.Volumes {
		v := &pod.Spec.Volumes[i]
		var name, problem string
		switch {
		case v.PersistentVolumeClaim != nil:
			name = v.PersistentVolumeClaim.ClaimName
			problem = t.addClaim(shape, &contested, v.Name, t.claims[pod.Namespace][name], pod.Namespace+"/"+name)
		case v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil:
			name = ephemeral.VolumeClaimName(pod, v)
			claim := t.claims[pod.Namespace][name]
			// The claim dies with its pod, so the successor of a running pod starts from the template.
			if template := v.Ephemeral.VolumeClaimTemplate; claim == nil || pod.Spec.NodeName != "" {
				claim = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Annotations: template.Annotations}, Spec: template.Spec}
			}
			problem = t.addClaim(shape, &contested, v.Name, claim, "")
		default:
			addSlot(shape, attachment(&corev1.PersistentVolumeSource{
				AWSElasticBlockStore: v.AWSElasticBlockStore, GCEPersistentDisk: v.GCEPersistentDisk, AzureDisk: v.AzureDisk,
			}))
		}
		if problem != "" && refused == nil {
			refused = &model.Blocker{
				Reason: model.VolumeUnavailable,
				Object: "persistentvolumeclaim/" + pod.Namespace + "/" + name,
				Detail: "volume claim " + name + " " + problem,
				Remedy: "create or bind the claim; in files, include the claim, its volume and its StorageClass",
			}
		}
	}
	shape.VolumeClaims = contested.inBindingOrder()
	return refused
}

// addClaim returns what is wrong with the claim, if anything. Until it is bound, its volume is known by id.
func (t *Translator) addClaim(shape *model.Shape, contested *contestedClaims, name string, claim *corev1.PersistentVolumeClaim, id string) (problem string) {
	switch {
	case claim == nil:
		return "was not found"
	case claim.DeletionTimestamp != nil:
		return "is being deleted"
	case claim.Status.Phase == corev1.ClaimLost:
		return "has lost its volume"
	case claim.Spec.VolumeName == "":
		candidates, problem := t.addUnbound(shape, name, claim, id)
		contested.add(claim, id, candidates)
		return problem
	}
	contested.add(claim, id, nil)
	pv := t.volumes[""][claim.Spec.VolumeName]
	if pv == nil {
		return "is bound to volume " + claim.Spec.VolumeName + ", which was not found"
	}
	addVolumeRule(shape, name, reach(pv))
	for _, key := range topologyLabels {
		if value := pv.Labels[key]; value != "" {
			addVolumeRule(shape, name, labelTerms(key, strings.Split(value, "__")))
		}
	}
	addSlot(shape, attachment(&pv.Spec.PersistentVolumeSource))
	return ""
}

// addUnbound also returns the free volumes that the claim could get, if its class makes no others.
func (t *Translator) addUnbound(shape *model.Shape, name string, claim *corev1.PersistentVolumeClaim, id string) (candidates []model.FreeVolume, problem string) {
	class := t.classOf(claim)
	delayed := class != nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
	if stored(claim) && !delayed {
		return nil, "is not bound, and does not wait for its first consumer"
	}
	// From here on, a claim that is yet to be made is taken to be bound wherever its class allows.
	var terms []model.Selector
	free := t.matchingVolumes(claim, class)
	for _, pv := range free {
		terms = append(terms, reach(pv)...)
	}
	switch {
	case class == nil:
		addVolumeRule(shape, name, terms)
		return nil, ""
	case class.Provisioner != volume.NotSupportedProvisioner:
		terms = append(terms, topologyTerms(class)...)
		addSlot(shape, model.Volume{Driver: cmp.Or(migratedProvisioners[class.Provisioner], class.Provisioner), ID: id})
	case len(terms) == 0:
		return nil, "matches no free volume, and its class " + class.Name + " makes none"
	default:
		candidates = smallestFirst(free)
	}
	addVolumeRule(shape, name, terms)
	if node := claim.Annotations[volume.AnnSelectedNode]; node != "" {
		addVolumeRule(shape, name, []model.Selector{equalTo(map[string]string{model.LabelNodeName: node})})
	}
	return candidates, ""
}

// classOf returns the claim's class. Admission gives a new claim that names none the newest default.
func (t *Translator) classOf(claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	classes := t.storageClasses[""]
	if stored(claim) || volume.PersistentVolumeClaimHasClass(claim) {
		return classes[volume.GetPersistentVolumeClaimClass(claim)]
	}
	var newest *storagev1.StorageClass
	for _, name := range slices.Sorted(maps.Keys(classes)) {
		class := classes[name]
		isDefault := class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
		if isDefault && (newest == nil || class.CreationTimestamp.After(newest.CreationTimestamp.Time)) {
			newest = class
		}
	}
	return newest
}

var anywhere = []model.Selector{{}}

func reach(pv *corev1.PersistentVolume) []model.Selector {
	if pv.Spec.NodeAffinity == nil || pv.Spec.NodeAffinity.Required == nil {
		return anywhere
	}
	return nodeTerms(pv.Spec.NodeAffinity.Required)
}

func topologyTerms(class *storagev1.StorageClass) []model.Selector {
	if len(class.AllowedTopologies) == 0 {
		return anywhere
	}
	var terms []model.Selector
	for _, topology := range class.AllowedTopologies {
		var term model.Selector
		for _, r := range topology.MatchLabelExpressions {
			term = append(term, requirement(r.Key, string(model.In), r.Values))
		}
		terms = append(terms, withAliases(term)...)
	}
	return terms
}

var topologyLabels = []string{corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion, model.LabelZone, model.LabelRegion}

// labelTerms is where a volume with a zone or region label can be used. The scheduler falls back
// from a beta label to its successor, and lets in any node that has no such labels at all.
func labelTerms(key string, values []string) []model.Selector {
	terms := []model.Selector{{{Key: key, Operator: model.In, Values: values}}}
	if standard := model.StandardKey(key); standard != key {
		terms = append(terms, model.Selector{{Key: standard, Operator: model.In, Values: values}, {Key: key, Operator: model.DoesNotExist}})
	}
	var unlabelled model.Selector
	for _, label := range topologyLabels {
		unlabelled = append(unlabelled, model.Requirement{Key: label, Operator: model.DoesNotExist})
	}
	return append(terms, unlabelled)
}

// addVolumeRule adds a rule unless there are no terms, or one that holds everywhere.
func addVolumeRule(shape *model.Shape, name string, terms []model.Selector) {
	if len(terms) == 0 || slices.ContainsFunc(terms, func(term model.Selector) bool { return len(term) == 0 }) {
		return
	}
	shape.NodeRules = append(shape.NodeRules, model.NodeRule{Source: "volume " + name, Terms: withOwnRegion(terms), Volume: true})
}

// withOwnRegion widens terms for a catalog that does not name its region. A pool's machine that names none is in the cluster's own.
func withOwnRegion(terms []model.Selector) []model.Selector {
	for _, term := range terms {
		rest := slices.DeleteFunc(slices.Clone(term), func(r model.Requirement) bool {
			return r.Key == model.LabelRegion && r.Operator == model.In
		})
		if len(rest) < len(term) {
			terms = append(terms, append(rest, inPool, model.Requirement{Key: model.LabelRegion, Operator: model.DoesNotExist}))
		}
	}
	return terms
}

func attachment(source *corev1.PersistentVolumeSource) model.Volume {
	switch {
	case source.CSI != nil:
		return model.Volume{Driver: source.CSI.Driver, ID: source.CSI.VolumeHandle}
	case source.AWSElasticBlockStore != nil:
		return model.Volume{Driver: driverEBS, ID: source.AWSElasticBlockStore.VolumeID}
	case source.GCEPersistentDisk != nil:
		return model.Volume{Driver: driverGCE, ID: source.GCEPersistentDisk.PDName}
	case source.AzureDisk != nil:
		return model.Volume{Driver: driverAzure, ID: source.AzureDisk.DataDiskURI}
	}
	return model.Volume{}
}

func addSlot(shape *model.Shape, slot model.Volume) {
	if slot.Driver != "" && (slot.ID == "" || !slices.Contains(shape.Volumes, slot)) {
		shape.Volumes = append(shape.Volumes, slot)
	}
}
