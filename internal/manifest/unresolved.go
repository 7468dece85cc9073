package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Unresolved begins the key of an annotation with which neap import marks a document that does not mean what its
// source did. The space makes the key invalid, so an API server refuses the document however leniently it is applied.
const Unresolved = "UNRESOLVED "

// refuseUnresolved holds a file to the same.
func refuseUnresolved(document []byte) error {
	var doc struct {
		Metadata struct {
			Annotations map[string]json.RawMessage `json:"annotations"`
		} `json:"metadata"`
	}
	_ = json.Unmarshal(document, &doc) // a field of the wrong type is reported when the whole is decoded
	var faults []error
	for _, key := range slices.Sorted(maps.Keys(doc.Metadata.Annotations)) {
		if strings.HasPrefix(key, Unresolved) {
			faults = append(faults, fmt.Errorf("metadata.annotations: settle %q, and then delete it: %s", key, doc.Metadata.Annotations[key]))
		}
	}
	return errors.Join(faults...)
}
