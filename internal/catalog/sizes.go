package catalog

import (
	"cmp"
	"regexp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// The ordinary families of the large clouds have their cores, and their memory for each, in their names.
var (
	awsSize   = regexp.MustCompile(`^([cmr])[0-9][-a-z]*\.(medium|large|([0-9]{0,2})xlarge)$`)
	gceSize   = regexp.MustCompile(`^[a-z][0-9][a-z]?-(highcpu|standard|highmem)-([0-9]{1,3})$`)
	azureSize = regexp.MustCompile(`^Standard_([FDE])([0-9]{1,3})[a-z]*_v[3-9]$`)

	gibPerCore = map[string]int{"c": 2, "m": 4, "r": 8, "highcpu": 1, "standard": 4, "highmem": 8, "F": 2, "D": 4, "E": 8}
	onArm      = regexp.MustCompile(`^([cmr][0-9]g|(t2a|c4a|n4a)-|Standard_.[0-9]+p)`)
)

// SizeByName guesses what a type has allocatable, and its architecture. It returns nil for a name that does not tell.
func SizeByName(instanceType string) (allocatable corev1.ResourceList, arch string) {
	var line string
	var cores int
	if name := awsSize.FindStringSubmatch(instanceType); name != nil {
		line = name[1]
		times, _ := strconv.Atoi(cmp.Or(name[3], "1"))
		cores = cmp.Or(map[string]int{"medium": 1, "large": 2}[name[2]], 4*times)
	}
	for _, pattern := range []*regexp.Regexp{gceSize, azureSize} {
		if name := pattern.FindStringSubmatch(instanceType); name != nil {
			line = name[1]
			cores, _ = strconv.Atoi(name[2])
		}
	}
	if cores == 0 {
		return nil, ""
	}
	arch = "amd64"
	if onArm.MatchString(instanceType) {
		arch = "arm64"
	}
	return family{gibPerCore: gibPerCore[line]}.allocatable(cores), arch
}
