package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// batch parses a file's chunks on every core, and adds them to the input in their order.
type batch struct {
	in     *Input
	file   string
	chunks []chunk
	bytes  int
}

func (b *batch) add(c chunk) error {
	b.chunks = append(b.chunks, c)
	b.bytes += len(c.text)
	if b.bytes < 4<<20 && len(b.chunks) < 4096 {
		return nil
	}
	return b.flush()
}

func (b *batch) flush() error {
	parsers := make([]parser, len(b.chunks))
	failures := make([]error, len(b.chunks))
	// A decoder needs a deep stack, which a goroutine for each chunk would have to grow anew.
	var workers sync.WaitGroup
	var taken atomic.Int64
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := taken.Add(1) - 1; i < int64(len(b.chunks)); i = taken.Add(1) - 1 {
				failures[i] = parsers[i].chunk(b.chunks[i])
			}
		})
	}
	workers.Wait()
	b.chunks = nil
	b.bytes = 0
	for i, p := range parsers {
		if failures[i] != nil {
			return failures[i]
		}
		for _, warning := range p.warnings {
			b.in.warn("%s: %s", b.file, warning)
		}
		b.in.documents += p.documents
		for _, o := range p.objects {
			if err := b.in.add(b.file, o); err != nil {
				return err
			}
		}
	}
	return nil
}

// parser decodes one chunk.
type parser struct {
	line int
	// repeated is set if the YAML gives a key twice, in which case the last counts.
	repeated  error
	objects   []object
	documents int
	warnings  []string
}

func (p *parser) warn(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}

var repeatedType = regexp.MustCompile(`key "(apiVersion|kind)" already set`)

func (p *parser) chunk(c chunk) error {
	if c.isJSON {
		return p.value(c.text, c.implied, 0)
	}
	p.line = c.line
	data, err := yaml.YAMLToJSONStrict(c.text)
	if err != nil {
		strict := p.yamlError(err)
		data, err = yaml.YAMLToJSON(c.text)
		if err != nil {
			if bytes.Contains(c.text, []byte("{{")) {
				return fmt.Errorf("%w; if this is a Helm template, pipe in the output of helm template", p.yamlError(err))
			}
			return p.yamlError(err)
		}
		// The strict parser also objects to a key that overrides a merged one, which is sound YAML.
		if !bytes.Contains(c.text, []byte("<<:")) {
			p.repeated = strict
			if repeatedType.MatchString(strict.Error()) {
				return fmt.Errorf("%w; a line with --- may be missing between two documents", strict)
			}
		}
	}
	return p.value(data, c.implied, 0)
}

var yamlLine = regexp.MustCompile(`line (\d+)`)

// yamlError counts the parser's lines from the start of the file.
func (p *parser) yamlError(err error) error {
	message := strings.NewReplacer("yaml: ", "", "unmarshal errors:\n  ", "", "\n  ", "; ").Replace(err.Error())
	if !yamlLine.MatchString(message) {
		message = "line 1: " + message
	}
	return errors.New(yamlLine.ReplaceAllStringFunc(message, func(match string) string {
		n, _ := strconv.Atoi(strings.TrimPrefix(match, "line "))
		return "line " + strconv.Itoa(p.line+n-1)
	}))
}

// header is what any document says of itself.
type header struct {
	metav1.TypeMeta
	Metadata struct {
		Name         string `json:"name"`
		GenerateName string `json:"generateName"`
		Namespace    string `json:"namespace"`
		UID          string `json:"uid"`
	} `json:"metadata"`
	Spec  present         `json:"spec"`
	Items json.RawMessage `json:"items"`
}

// name is the object's own or, for one whose name is generated, the stem of that.
func (h *header) name() string {
	return cmp.Or(h.Metadata.Name, strings.TrimRight(h.Metadata.GenerateName, "-"))
}

// present records that a field is there, without keeping it.
type present bool

func (p *present) UnmarshalJSON([]byte) error {
	*p = true
	return nil
}

func (p *parser) where() string {
	if p.line == 0 {
		return "a document"
	}
	return fmt.Sprintf("the document at line %d", p.line)
}

func (p *parser) value(data []byte, implied metav1.TypeMeta, depth int) error {
	const maxDepth = 8
	switch {
	case depth > maxDepth:
		return fmt.Errorf("%s: lists are nested more than %d deep", p.where(), maxDepth)
	case string(data) == "null" || string(data) == "{}":
		return nil
	case data[0] == '[':
		var items []json.RawMessage
		if err := json.Unmarshal(data, &items); err != nil {
			return err
		}
		for _, item := range items {
			if err := p.value(item, implied, depth+1); err != nil {
				return err
			}
		}
		return nil
	case data[0] != '{':
		p.warn("passed over %s, which is not an object", p.where())
		return nil
	}
	h, isStored := storedHeader(data)
	// A field of the wrong type is reported in full if the kind turns out to be one that matters.
	var mistyped error
	if !isStored {
		mistyped = json.Unmarshal(data, &h)
	}
	if h.Kind == "" && implied.Kind != "" {
		h.TypeMeta = implied
	}
	switch {
	case strings.HasSuffix(h.Kind, "List") && !bool(h.Spec) || h.Kind == "" && h.Items != nil:
		p.documents++
		return p.value([]byte(cmp.Or(string(h.Items), "null")), itemType(h.TypeMeta), depth+1)
	case h.Kind != "":
		p.documents++
		return p.object(&h, data)
	case bool(h.Spec) || h.Metadata.Name != "":
		return fmt.Errorf("%s (%s): kind: %w", p.where(), cmp.Or(h.Metadata.Name, "no name"), cmp.Or(mistyped, errRequired))
	}
	p.warn("passed over %s, which has no kind", p.where())
	return nil
}

var errRequired = errors.New("is required")
