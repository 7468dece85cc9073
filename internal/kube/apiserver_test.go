package kube

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/rest"

	"github.com/neap/neap/internal/expect"
)

// apiServer answers the real client from memory, with no socket, so that it serves on a virtual
// clock too. Unlike client-go's fake, it checks versions and preconditions, and takes evictions.
type apiServer struct {
	t *testing.T

	mu sync.Mutex
	// objects are by "resource/name" or "resource/namespace/name".
	objects map[string]*unstructured.Unstructured
	version int
	// refusals has the status with which to refuse a request, such as "POST pods/default/web/eviction".
	refusals map[string]int
	// before has what to do once, just before a request is served.
	before map[string]func()
	// writes are the requests that changed something.
	writes []string
}

func newAPIServer(t *testing.T) *apiServer {
	return &apiServer{t: t, objects: map[string]*unstructured.Unstructured{}, refusals: map[string]int{}, before: map[string]func(){}}
}

func (s *apiServer) config() *rest.Config {
	return &rest.Config{Host: "http://127.0.0.1", Transport: s, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON}}
}

// cluster returns a new adapter, as a restart would.
func (s *apiServer) cluster() *Cluster {
	c, err := New(s.config(), Options{Namespace: "neap", ExpendableBelow: -10})
	expect.Must(s.t, err)
	return c
}

// put stores an object as someone other than Neap would.
func (s *apiServer) put(resource string, object metav1.Object) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	expect.Must(s.t, err)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.save(path.Join(resource, object.GetNamespace(), object.GetName()), &unstructured.Unstructured{Object: content})
}

// stored returns nil if there is no such object.
func stored[T any](s *apiServer, key string) *T {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.objects[key] == nil {
		return nil
	}
	object := new(T)
	expect.Must(s.t, runtime.DefaultUnstructuredConverter.FromUnstructured(s.objects[key].Object, object))
	return object
}

func (s *apiServer) refuse(request string, status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusals[request] = status
}

func (s *apiServer) save(key string, object *unstructured.Unstructured) {
	s.version++
	object.SetResourceVersion(strconv.Itoa(s.version))
	if last := s.objects[key]; last != nil && !reflect.DeepEqual(last.Object["spec"], object.Object["spec"]) {
		object.SetGeneration(last.GetGeneration() + 1)
	}
	s.objects[key] = object
}

// target returns the key that a URL names, and whether that is a collection.
func target(url string) (key string, collection bool) {
	parts := strings.Split(url, "/")[3:]
	if strings.HasPrefix(url, "/apis/") {
		parts = parts[1:]
	}
	if len(parts) > 2 && parts[0] == "namespaces" {
		return path.Join(parts[2], parts[1], path.Join(parts[3:]...)), len(parts) == 3
	}
	return path.Join(parts...), len(parts) == 1
}

func (s *apiServer) RoundTrip(r *http.Request) (*http.Response, error) {
	key, collection := target(r.URL.Path)
	request := r.Method + " " + key
	s.mu.Lock()
	first := s.before[request]
	delete(s.before, request)
	s.mu.Unlock()
	if first != nil {
		first()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	answer, err := s.serve(r, key, collection)
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	refusal, refused := errors.AsType[*apierrors.StatusError](err)
	switch {
	case refused:
		refusal.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		w.WriteHeader(int(refusal.ErrStatus.Code))
		answer = refusal.ErrStatus
	case err != nil:
		return nil, err
	case r.Method != http.MethodGet:
		s.writes = append(s.writes, request)
	}
	err = json.NewEncoder(w).Encode(answer)
	return w.Result(), err
}

func refusal(status int) error {
	return apierrors.NewGenericServerResponse(status, "", schema.GroupResource{}, "", "", 0, false)
}

func (s *apiServer) serve(r *http.Request, key string, collection bool) (answer any, err error) {
	if status := s.refusals[r.Method+" "+key]; status != 0 {
		return nil, refusal(status)
	}
	if r.Method == http.MethodGet && collection {
		return s.list(key, r.URL.Query().Get("labelSelector"))
	}
	var body []byte
	if r.Body != nil {
		body, err = io.ReadAll(r.Body)
		if err != nil {
			return nil, err
		}
	}
	key, evicts := strings.CutSuffix(key, "/eviction")
	switch {
	case collection:
		return s.write(key, body, true)
	case s.objects[key] == nil:
		return nil, refusal(http.StatusNotFound)
	case r.Method == http.MethodGet:
		return s.objects[key], nil
	case r.Method == http.MethodPut:
		return s.write(key, body, false)
	case r.Method == http.MethodPatch:
		return s.patch(key, body)
	}
	eviction := policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{}}
	if evicts {
		err = json.Unmarshal(body, &eviction)
	} else {
		err = json.Unmarshal(body, eviction.DeleteOptions)
	}
	if err != nil {
		return nil, err
	}
	return struct{}{}, s.remove(key, eviction.DeleteOptions)
}

func (s *apiServer) list(prefix, selector string) (any, error) {
	matcher, err := labels.Parse(selector)
	if err != nil {
		return nil, err
	}
	items := []any{}
	for _, key := range slices.Sorted(maps.Keys(s.objects)) {
		if strings.HasPrefix(key, prefix+"/") && matcher.Matches(labels.Set(s.objects[key].GetLabels())) {
			items = append(items, s.objects[key].Object)
		}
	}
	return map[string]any{"items": items}, nil
}

func (s *apiServer) write(key string, body []byte, create bool) (any, error) {
	object := &unstructured.Unstructured{}
	if err := kubejson.Unmarshal(body, &object.Object); err != nil {
		return nil, err
	}
	if create {
		key += "/" + object.GetName()
	}
	last := s.objects[key]
	switch {
	case create && last != nil:
		return nil, apierrors.NewAlreadyExists(schema.GroupResource{}, key)
	case !create && object.GetResourceVersion() != last.GetResourceVersion():
		return nil, refusal(http.StatusConflict)
	}
	s.save(key, object)
	return object, nil
}

func (s *apiServer) patch(key string, patch []byte) (any, error) {
	resource, _, _ := strings.Cut(key, "/")
	kind := map[string]any{"nodes": corev1.Node{}, "pods": corev1.Pod{}, "deployments": appsv1.Deployment{}}[resource]
	last, err := json.Marshal(s.objects[key])
	if err != nil {
		return nil, err
	}
	patched, err := strategicpatch.StrategicMergePatch(last, patch, kind)
	if err != nil {
		return nil, err
	}
	return s.write(key, patched, false)
}

func (s *apiServer) remove(key string, options *metav1.DeleteOptions) error {
	if options != nil && options.Preconditions != nil {
		uid := options.Preconditions.UID
		version := options.Preconditions.ResourceVersion
		if uid != nil && *uid != s.objects[key].GetUID() || version != nil && *version != s.objects[key].GetResourceVersion() {
			return refusal(http.StatusConflict)
		}
	}
	// An object with a finalizer stays.
	if len(s.objects[key].GetFinalizers()) == 0 {
		delete(s.objects, key)
	}
	return nil
}
