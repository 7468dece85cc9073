package migrate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/manifest"
	"github.com/neap/neap/internal/market"
)

// Note is about a setting that was not carried over or, if Changed, that works otherwise in Neap.
type Note struct {
	Object, Setting, Detail string
	Changed                 bool
	// Refused says that the object means something else without the setting, so its document must be edited.
	Refused bool
}

func (n Note) String() string { return n.Object + ": " + n.Setting + ": " + n.Detail }

// notebook takes notes about one object.
type notebook struct {
	*Result
	object string
}

// drop is for a setting whose loss changes neither what a node is nor where work runs.
func (n notebook) drop(setting, why string) {
	n.Notes = append(n.Notes, Note{Object: n.object, Setting: setting, Detail: why})
}

func (n notebook) change(setting, how string) {
	n.Notes = append(n.Notes, Note{Object: n.object, Setting: setting, Detail: how, Changed: true})
}

// refuse is for a setting whose loss changes the image, the bootstrap or the placement. It fails the import, and
// every document that the notebook adds, before or after, is written so that it is refused until it is edited.
func (n notebook) refuse(setting, remedy string) {
	n.Notes = append(n.Notes, Note{Object: n.object, Setting: setting, Detail: remedy, Refused: true})
}

const noEquivalent = "Neap has no such setting"

// decodeSpec decodes a document's spec, and refuses each field for which the type has no place: nothing says that it is harmless.
func decodeSpec[T any](n notebook, document []byte) (*T, error) {
	var doc struct {
		Spec T `json:"spec"`
	}
	unknown, err := kjson.UnmarshalStrict(document, &doc, kjson.DisallowUnknownFields)
	for _, err := range unknown {
		if field, ok := errors.AsType[kjson.FieldError](err); ok && strings.HasPrefix(field.FieldPath(), "spec.") {
			n.refuse(field.FieldPath(), noEquivalent)
		}
	}
	return &doc.Spec, err
}

func (n notebook) addPool(pool *v1alpha1.NodePool) error {
	if slices.ContainsFunc(n.Pools, func(other *v1alpha1.NodePool) bool { return other.Name == pool.Name }) {
		return fmt.Errorf("there is already a pool named %s", pool.Name)
	}
	n.Pools = append(n.Pools, pool)
	n.contributeTo(pool)
	return market.Validate(pool)
}

func (n notebook) addClass(class *v1alpha1.AWSNodeClass) error {
	if slices.ContainsFunc(n.Classes, func(other *v1alpha1.AWSNodeClass) bool { return other.Name == class.Name }) {
		return fmt.Errorf("there is already a node class named %s", class.Name)
	}
	n.Classes = append(n.Classes, class)
	n.contributeTo(class)
	return nil
}

// contributeTo records that the notebook's object has a part in a document, which its refusals then mark.
func (n notebook) contributeTo(document metav1.Object) {
	if n.sources == nil {
		n.sources = map[metav1.Object][]string{}
	}
	n.sources[document] = append(n.sources[document], n.object)
}

// Err says whether any setting was refused.
func (r *Result) Err() error {
	if !slices.ContainsFunc(r.Notes, func(note Note) bool { return note.Refused }) {
		return nil
	}
	return errors.New("the import is incomplete: a document with an annotation that begins with " + manifest.Unresolved +
		"is refused until you have settled and deleted it")
}
