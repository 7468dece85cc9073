package manifest

import (
	"bufio"
	"bytes"
	"compress/gzip"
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
)

// Read reads files, folders and, for "-", standard input.
func Read(paths []string, stdin io.Reader) (*Input, error) {
	in := &Input{}
	return in, in.ReadPaths(paths, stdin)
}

// ReadPaths adds files, folders and, for "-", standard input. It fails if they hold nothing at all.
func (in *Input) ReadPaths(paths []string, stdin io.Reader) error {
	seen := map[string]bool{}
	for _, path := range paths {
		files, err := in.filesOf(path)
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

var (
	extensions = []string{".yaml", ".yml", ".json", ".hcl", ".nomad", ".gz"}
	// archives may well hold what the user means to have read.
	archives       = []string{".zip", ".tar", ".tar.gz", ".tgz", ".zst", ".xz", ".bz2", ".7z"}
	kustomizations = []string{"kustomization.yaml", "kustomization.yml", "kustomization"}
)

func endsIn(name string, suffixes []string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(strings.ToLower(name), suffix) })
}

// errKustomization refuses a kustomization's files, which say what to run only once its patches have been applied.
func errKustomization(folder string) error {
	return fmt.Errorf("is a kustomization, whose patches Neap does not apply; pipe in the output of kustomize build %s, with -f -", folder)
}

func refuseKustomization(file string) error {
	if slices.Contains(kustomizations, strings.ToLower(filepath.Base(file))) {
		return fmt.Errorf("%s: %w", file, errKustomization(filepath.Dir(file)))
	}
	return nil
}

const unpack = "it is an archive, or compressed by something other than gzip; unpack it first"

// filesOf lists a folder's manifests at every depth, in order of name. It passes over hidden
// entries, among them the second copy of each file in a mounted ConfigMap.
func (in *Input) filesOf(path string) ([]string, error) {
	if path == "-" {
		return []string{path}, nil
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.IsDir() && endsIn(path, archives):
		return nil, fmt.Errorf("%s: %s", path, unpack)
	case !info.IsDir():
		return []string{path}, refuseKustomization(path)
	}
	var files, kustomized []string
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		file := filepath.Join(path, name)
		switch hidden := name != "." && err == nil && strings.HasPrefix(entry.Name(), "."); {
		case err != nil:
			return fmt.Errorf("%s: %w", path, err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir():
		case refuseKustomization(file) != nil:
			kustomized = append(kustomized, file)
		case endsIn(name, archives):
			in.warn("%s: passed over: %s", file, unpack)
		case endsIn(name, extensions):
			files = append(files, file)
		}
		return nil
	})
	if err == nil && len(kustomized) > 0 {
		// The outermost is the likeliest to be the one that is deployed.
		depth := func(file string) int { return strings.Count(file, string(filepath.Separator)) }
		err = refuseKustomization(slices.MinFunc(kustomized, func(a, b string) int { return depth(a) - depth(b) }))
	}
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
	r, err := gunzipped(r)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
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

// gunzipped goes by a file's first bytes, as a pipe has no name.
func gunzipped(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	if magic, _ := buffered.Peek(2); string(magic) != "\x1f\x8b" {
		return buffered, nil
	}
	return gzip.NewReader(buffered)
}

// meter counts what is read against MaxBytes, for pipes and compressed files, whose size is not known beforehand.
type meter struct {
	io.Reader
	total *int64
}

var errCutShort = errors.New("the compressed file ends too soon; it may have been cut short")

func (m meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	*m.total += int64(n)
	if *m.total > MaxBytes {
		return 0, errTooLarge
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCutShort
	}
	return n, err
}
