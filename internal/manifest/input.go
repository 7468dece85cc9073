// Package manifest reads Kubernetes objects and Neap's own documents from files, and works out the
// snapshot that they describe.
//
// Reading and working out are separate steps: Read and Add parse and check, and do no planning
// work; Cluster and Snapshot start from the parsed objects each time.
package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
)

// The limits past which input is refused. A dump of 150,000 pods takes about 1.5 GiB as YAML.
const (
	// MaxBytes caps all files together.
	MaxBytes int64 = 8 << 30
	// MaxObjectBytes caps one object. A List may be larger.
	MaxObjectBytes = 16 << 20
	// MaxPods caps the pods that the input holds or stands for.
	MaxPods = 1_000_000
)

// Input is what some files hold. Its zero value is empty and ready for use.
type Input struct {
	// Pools are valid. Groups are checked when a catalog is at hand.
	Pools   []*v1alpha1.NodePool
	Groups  []*v1alpha1.NodeGroup
	Classes []cloud.NodeClass
	// Objects are the Kubernetes objects that bear on a plan, as pointers to their API types.
	Objects []metav1.Object
	// Peers are documents that configure another autoscaler.
	Peers []Document
	// Warnings say what was passed over or assumed.
	Warnings []string

	// Divert, if set, is shown the start of each file, which is all of a file of up to 1 MiB.
	// It may read the file itself, and then returns true.
	Divert func(name string, head []byte, file io.Reader) (bool, error)

	bytes     int64
	documents int
	origins   map[string]origin
	warned    map[string]bool
	// noStatus are the PodDisruptionBudgets that came without a status.
	noStatus map[metav1.Object]bool
	replicas replicas
}

// DropObjects lets go of Objects, once the cluster has been worked out. In a dump they take several times its memory.
func (in *Input) DropObjects() {
	in.Objects = nil
	in.origins = nil
	in.noStatus = nil
	in.replicas = nil
}

// Document is an object that is left undecoded.
type Document struct {
	File string
	metav1.TypeMeta
	Name string
	JSON []byte
}

// origin is where an object came from, and its index in Objects.
type origin struct {
	file  string
	index int
}

// Read reads files, folders and, for "-", standard input.
func Read(paths []string, stdin io.Reader) (*Input, error) {
	in := &Input{}
	return in, in.ReadPaths(paths, stdin)
}

// ReadPaths adds files, folders and, for "-", standard input. It fails if they hold nothing at all.
func (in *Input) ReadPaths(paths []string, stdin io.Reader) error {
	seen := map[string]bool{}
	for _, path := range paths {
		files, err := filesOf(path)
		if err != nil {
			return err
		}
		for _, file := range files {
			if !seen[filepath.Clean(file)] {
				seen[filepath.Clean(file)] = true
				before := in.documents
				if err := in.readFile(file, stdin); err != nil {
					return err
				}
				// A folder may hold templates that came to nothing. A file given by name may be an export that failed.
				if file == path && in.documents == before {
					in.warn("%s: holds no objects", path)
				}
			}
		}
	}
	if len(paths) > 0 && in.documents == 0 {
		return fmt.Errorf("%s: no objects found; expected YAML or JSON documents with an apiVersion and a kind", strings.Join(paths, ", "))
	}
	return nil
}

var extensions = []string{".yaml", ".yml", ".json", ".hcl", ".nomad"}

// filesOf lists a folder's manifests at every depth, in order of name. It passes over hidden
// entries, among them the second copy of each file in a mounted ConfigMap.
func filesOf(path string) ([]string, error) {
	if path == "-" {
		return []string{path}, nil
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	var files []string
	err := fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		hidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if !hidden && !entry.IsDir() && slices.Contains(extensions, strings.ToLower(filepath.Ext(name))) {
			files = append(files, filepath.Join(path, name))
		}
		return nil
	})
	return files, err
}

var errTooLarge = fmt.Errorf("the input is larger than the limit of %d GiB", MaxBytes>>30)

func (in *Input) readFile(path string, stdin io.Reader) error {
	if path == "-" {
		return in.read("standard input", stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && in.bytes+info.Size() > MaxBytes {
		return fmt.Errorf("%s: %w", path, errTooLarge)
	}
	return in.read(path, file)
}

// Add adds the documents of one file.
func (in *Input) Add(name string, data []byte) error { return in.read(name, bytes.NewReader(data)) }

func (in *Input) read(name string, r io.Reader) error {
	const headBytes = 1 << 20
	file := bufio.NewReaderSize(transform.NewReader(meter{r, &in.bytes}, unicode.BOMOverride(transform.Nop)), headBytes)
	head, err := file.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", name, err)
	}
	if in.Divert != nil {
		if taken, err := in.Divert(name, head, file); taken || err != nil {
			in.documents++
			return err
		}
	}
	if extension := filepath.Ext(name); extension == ".hcl" || extension == ".nomad" {
		in.warn("%s: passed over: it is not YAML or JSON", name)
		return nil
	}
	batch := batch{in: in, file: name}
	err = split(file, head, batch.add)
	if err == nil {
		err = batch.flush()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// meter counts what is read against MaxBytes, for pipes, whose size is not known beforehand.
type meter struct {
	io.Reader
	total *int64
}

func (m meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	*m.total += int64(n)
	if *m.total > MaxBytes {
		return 0, errTooLarge
	}
	return n, err
}

// maxWarnings keeps a fault that every object of a large dump has from burying the plan.
const maxWarnings = 50

func (in *Input) warn(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if len(in.Warnings) >= maxWarnings {
		message = "further warnings about the files are left out"
	}
	if !in.warned[message] {
		if in.warned == nil {
			in.warned = map[string]bool{}
		}
		in.warned[message] = true
		in.Warnings = append(in.Warnings, message)
	}
}

// title names an object in messages.
func title(kind string, object metav1.Object) string {
	if object.GetNamespace() == "" {
		return kind + " " + object.GetName()
	}
	return kind + " " + object.GetNamespace() + "/" + object.GetName()
}

// blame puts an object's file and name before what is wrong with it.
func (in *Input) blame(kind string, object metav1.Object, err error) error {
	name := title(kind, object)
	if from, ok := in.origins[name]; ok {
		name = from.file + ": " + name
	}
	return fmt.Errorf("%s: %w", name, err)
}
