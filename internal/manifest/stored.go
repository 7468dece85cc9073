package manifest

import (
	"errors"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Most of a dump is objects that an API server has stored. They need no checks, and most of their text
// has no bearing on a plan, so they are decoded by a faster library and in part.

// lenient lets through what encoding/json does. Whether a repeated key matters is decided later.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

var (
	inPart = json.JoinOptions(lenient, json.WithUnmarshalers(json.JoinUnmarshalers(passOver[[]corev1.EnvVar](), shortCuts)))
	// withEnv is for Deployments, from which import reads the command lines of other autoscalers.
	withEnv = json.JoinOptions(lenient, json.WithUnmarshalers(shortCuts))
)

var shortCuts = json.JoinUnmarshalers(
	passOver[[]corev1.VolumeMount](), passOver[[]corev1.VolumeProjection](),
	passOver[[]corev1.VolumeMountStatus](), passOver[[]corev1.ContainerImage](), passOver[[]metav1.ManagedFieldsEntry](),
	passOver[*corev1.Probe](), passOver[*corev1.SecurityContext](), passOver[corev1.ContainerState](),
	json.UnmarshalFromFunc(decodeTime),
)

func passOver[T any]() *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, _ *T) error { return decoder.SkipValue() })
}

// decodeTime does what metav1.Time does for itself, without a second decoder.
func decodeTime(decoder *jsontext.Decoder, into *metav1.Time) error {
	token, err := decoder.ReadToken()
	if err != nil || token.Kind() == 'n' {
		return err
	}
	into.Time, err = time.Parse(time.RFC3339, token.String())
	return err
}

// decodeStored reports whether it could decode an object. If not, decode will say what is wrong with it.
func decodeStored(data []byte, into metav1.Object) bool {
	options := inPart
	if _, isDeployment := into.(*appsv1.Deployment); isDeployment {
		options = withEnv
	}
	return json.Unmarshal(data, into, options) == nil
}

// storedHeader reads the header of a stored object, which comes first in it. It reports whether the document is one.
func storedHeader(data []byte) (h header, stored bool) {
	err := json.Unmarshal(data, &h, headerOnly)
	complete := h.Kind != "" && h.APIVersion != "" && h.Metadata.UID != "" && !strings.HasSuffix(h.Kind, "List")
	if !complete || err != nil && !errors.Is(err, errPastHeader) {
		return header{}, false
	}
	return h, true
}

var errPastHeader = errors.New("the header has ended")

var headerOnly = json.JoinOptions(lenient, json.WithUnmarshalers(json.UnmarshalFromFunc(func(*jsontext.Decoder, *present) error { return errPastHeader })))
