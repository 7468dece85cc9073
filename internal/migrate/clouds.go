package migrate

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/neap/neap/api/v1alpha1"
)

var (
	managedGroup = regexp.MustCompile(`^([0-9]+:[0-9]+):.*projects/([^/]+)/zones/([^/]+)/instanceGroup(?:s|Managers)/([^/]+)$`)
	zoneSuffix   = regexp.MustCompile(`-[a-z]$`)
)

func googleRegion(location string) string { return zoneSuffix.ReplaceAllString(location, "") }

// google follows Cluster Autoscaler, which takes its project and its zone from the machine that it runs on, and looks in that zone unless it is regional.
func (a *autoscaler) google() {
	a.flag("cloud", "gce")
	var zones []string
	for _, value := range a.takeAll("nodes") {
		group := managedGroup.FindStringSubmatch(value)
		if group == nil {
			a.refuse("--nodes="+value, "it is not MIN:MAX:URL of a managed instance group; name the group with --gce-group")
			continue
		}
		a.only("gce-project", group[2], "--nodes="+value)
		a.flag("gce-group", group[1]+":"+group[3]+"/"+group[4])
		zones = append(zones, group[3])
		if googleRegion(group[3]) != googleRegion(zones[0]) {
			a.refuse("--nodes="+value, "one Neap serves one region; run another for this group")
		}
	}
	switch regional := takeAs(a, "regional", "false", strconv.ParseBool); {
	case regional:
		a.required("gce-location", googleRegion(cmp.Or(zones...)), "REGION", "the region in which it runs")
	case a.flags["node-group-auto-discovery"] != nil:
		a.required("gce-location", "", "ZONE", "the zone in which it runs")
	default:
		a.required("gce-location", googleRegion(cmp.Or(zones...)), "ZONE", "the zone in which it runs")
	}
	a.discovery("mig:", "gce-discovery")
	if file := a.take("cloud-config", ""); file != "" {
		a.drop("--cloud-config="+file, "give its project-id as --gce-project and its local-zone as --gce-location")
	}
}

// ofURL matches a part of a managed instance group's URL that its name in Neap lacks.
var ofURL = regexp.MustCompile(`googleapis|https|projects.?/|zones.?/|instanceGroup`)

// googlePriorities refuses the patterns that Cluster Autoscaler matches against a group's URL, and that no name in Neap would match.
func (a *autoscaler) googlePriorities(priorities []v1alpha1.GroupPriority) {
	for _, priority := range priorities {
		for _, pattern := range priority.Match {
			if ofURL.MatchString(pattern) {
				a.refuse("the priority pattern "+pattern, "Neap lists a group as ZONE/NAME, and not by its URL; rewrite it in spec.groups.priorities")
			}
		}
	}
}

var azureClouds = map[string]string{"azurechinacloud": "https://management.chinacloudapi.cn", "azureusgovernmentcloud": "https://management.usgovcloudapi.net"}

func (a *autoscaler) azure() {
	a.flag("cloud", "azure")
	a.required("azure-subscription", a.take(fromEnv("ARM_SUBSCRIPTION_ID"), ""), "SUBSCRIPTION", "ARM_SUBSCRIPTION_ID")
	a.required("azure-resource-group", a.take(fromEnv("ARM_RESOURCE_GROUP"), ""), "RESOURCE-GROUP", "ARM_RESOURCE_GROUP")
	switch kind := a.take(fromEnv("ARM_VM_TYPE"), ""); {
	case kind == "":
		a.drop("ARM_VM_TYPE", "its value is not in the input; check that it is vmss, as Neap scales only scale sets")
	case !strings.HasPrefix(strings.ToLower(kind), "vmss"):
		a.refuse("ARM_VM_TYPE="+kind, "Neap scales only scale sets; serve other groups through Cluster Autoscaler's gRPC wrapper, with --cloud externalgrpc")
	}
	if name := a.take(fromEnv("ARM_CLOUD"), ""); name != "" && !strings.EqualFold(name, "AzurePublicCloud") {
		a.flag("azure-endpoint", "management="+cmp.Or(azureClouds[strings.ToLower(name)], "https://"+placeholder+"RESOURCE-MANAGER"))
		a.drop("ARM_CLOUD="+name, "set AZURE_AUTHORITY_HOST for it, and give its prices with --catalog")
	}
	for _, value := range a.takeAll("nodes") {
		if strings.Count(value, ":") != 2 || strings.Contains(value, "/") {
			a.refuse("--nodes="+value, "it is not MIN:MAX:NAME of a scale set; name that with --azure-group, and give its labels and taints as tags")
		} else {
			a.flag("azure-group", value)
		}
	}
	// Cluster Autoscaler takes the sets that meet all of its rules, and Neap those that meet any.
	if rules := a.flags["node-group-auto-discovery"]; len(rules) > 1 {
		a.flags["node-group-auto-discovery"] = []string{strings.ReplaceAll(strings.Join(rules, ","), ",label:", ",")}
	}
	a.discovery("label:", "azure-discovery")
	if file := a.take("cloud-config", ""); file != "" {
		a.drop("--cloud-config="+file, "give its subscriptionId and its resourceGroup as flags; credentials come from the environment")
	}
}
