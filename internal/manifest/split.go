package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/alias"
)

// A dump is one List of a gigabyte or more, and a parser's tree of it would take twenty times
// that. So files are cut into objects as they stream by, and each object is parsed alone.

// chunk is the text of one document, or of one item of a List.
type chunk struct {
	text   []byte
	isJSON bool
	// line is where a YAML chunk starts in its file.
	line int
	// implied is the type of an item of a typed list, such as a PodList, which states none itself.
	implied metav1.TypeMeta
}

var (
	jsonStart         = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)
	errObjectTooLarge = fmt.Errorf("an object is larger than the limit of %d MiB", MaxObjectBytes>>20)
)

func split(file io.Reader, head []byte, emit func(chunk) error) error {
	if !jsonStart.Match(head) {
		return splitYAML(file, emit)
	}
	s := jsonSplitter{emit: emit, ration: io.LimitedReader{R: file, N: MaxObjectBytes}}
	s.decoder = jsontext.NewDecoder(&s.ration, lenient)
	for {
		// Whatever follows may be YAML, of which the decoder must consume nothing.
		if next := s.decoder.PeekKind(); next != '{' && next != '[' {
			break
		}
		if err := s.value(); err != nil {
			return s.explain(err)
		}
	}
	// JSON documents may be set apart by "---", with YAML among them.
	return splitYAML(io.MultiReader(bytes.NewReader(s.decoder.UnreadBuffer()), file), emit)
}

type jsonSplitter struct {
	decoder *jsontext.Decoder
	// ration is how much more may be read before the next object must be complete.
	ration io.LimitedReader
	emit   func(chunk) error
}

func (s *jsonSplitter) explain(err error) error {
	syntax, malformed := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case s.ration.N <= 0:
		return errObjectTooLarge
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the JSON ends in the middle of a value; the file may have been cut short")
	case malformed:
		return fmt.Errorf("JSON after byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	return err
}

// value emits a top-level object, or the elements of an array, or the items of a List and then the rest of it.
func (s *jsonSplitter) value() error {
	s.ration.N = MaxObjectBytes
	open, err := s.decoder.ReadToken()
	if err != nil {
		return err
	}
	if open.Kind() == '[' {
		return s.elements(metav1.TypeMeta{})
	}
	var list metav1.TypeMeta
	object := []byte{'{'}
	for s.decoder.PeekKind() != '}' {
		name, err := s.decoder.ReadToken()
		if err != nil {
			return err
		}
		key := name.String()
		if key == "items" && (list.Kind == "" || strings.HasSuffix(list.Kind, "List")) {
			if err := s.items(itemType(list)); err != nil {
				return err
			}
			continue
		}
		value, err := s.decoder.ReadValue()
		if err != nil {
			return err
		}
		// A type that is not a string is reported when the whole object is decoded.
		switch key {
		case "kind":
			_ = json.Unmarshal(value, &list.Kind)
		case "apiVersion":
			_ = json.Unmarshal(value, &list.APIVersion)
		}
		quoted, _ := json.Marshal(key)
		object = fmt.Appendf(object, "%s:%s,", quoted, value)
	}
	if _, err := s.decoder.ReadToken(); err != nil {
		return err
	}
	return s.emit(chunk{text: append(bytes.TrimSuffix(object, []byte(",")), '}'), isJSON: true})
}

func (s *jsonSplitter) items(implied metav1.TypeMeta) error {
	switch open, err := s.decoder.ReadToken(); {
	case err != nil || open.Kind() == 'n':
		return err
	case open.Kind() != '[':
		return errors.New("items: must be a list")
	}
	return s.elements(implied)
}

func (s *jsonSplitter) elements(implied metav1.TypeMeta) error {
	for s.decoder.PeekKind() != ']' {
		item, err := s.decoder.ReadValue()
		if err != nil {
			return err
		}
		s.ration.N = MaxObjectBytes
		if err := s.emit(chunk{text: item.Clone(), isJSON: true, implied: implied}); err != nil {
			return err
		}
	}
	_, err := s.decoder.ReadToken()
	return err
}

func itemType(list metav1.TypeMeta) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: list.APIVersion, Kind: strings.TrimSuffix(list.Kind, "List")}
}

// cutListsAt is the size from which a YAML List is cut between its items. A smaller one is parsed faster whole.
const cutListsAt = 256 << 10

type yamlSplitter struct {
	emit    func(chunk) error
	current chunk
	// itemStart begins each item of the List that is being read, once its first has been seen.
	itemStart []byte
	inItems   bool
	wasCut    bool
	aliases   alias.File
}

// finish emits the current chunk. continued says that the next is of the same document.
func (s *yamlSplitter) finish(continued bool) (err error) {
	c := s.current
	c.text, err = s.aliases.Resolve(c.text, continued)
	if err != nil {
		return fmt.Errorf("the YAML at line %d: %w", c.line, err)
	}
	return s.emit(c)
}

func splitYAML(file io.Reader, emit func(chunk) error) error {
	s := yamlSplitter{emit: emit, current: chunk{line: 1}}
	reader := bufio.NewReader(file)
	number := 0
	var line []byte
	for {
		part, more, err := reader.ReadLine()
		if errors.Is(err, io.EOF) && len(line) == 0 {
			return s.finish(false)
		} else if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		line = append(line, part...)
		if len(line) > MaxObjectBytes {
			return errObjectTooLarge
		} else if more {
			continue
		}
		// To YAML a lone carriage return ends a line too, and the parser reads only a chunk's first document.
		for piece := range bytes.SplitSeq(line, []byte("\r")) {
			number++
			if err := s.line(number, piece); err != nil {
				return err
			}
		}
		line = line[:0]
	}
}

func (s *yamlSplitter) line(number int, line []byte) error {
	var err error
	cut := func(first string, firstLine int) {
		err = s.finish(first != "")
		s.current = chunk{text: []byte(first), line: firstLine}
	}
	content := bytes.TrimLeft(line, " ")
	switch {
	case isMarker(line, "---") || isMarker(line, "..."):
		cut("", number)
		s.inItems = false
		s.wasCut = false
		line = bytes.TrimLeft(line[3:], " \t")
	case len(content) == 0 || content[0] == '#':
	case line[0] == '%':
		line = nil // A directive belongs to the next document, and changes nothing that matters here.
	case s.inItems && s.itemStart == nil && isMarker(content, "-"):
		s.itemStart = bytes.Clone(line[:len(line)-len(content)+1])
	case s.inItems && s.itemStart != nil && isMarker(line, string(s.itemStart)):
		s.wasCut = s.wasCut || len(s.current.text) > cutListsAt
		if s.wasCut {
			cut("items:\n", number-1)
		}
	case line[0] != ' ':
		s.inItems = string(bytes.TrimSpace(line)) == "items:"
		s.itemStart = nil
	}
	if len(s.current.text)+len(line) > MaxObjectBytes {
		return fmt.Errorf("line %d: %w", s.current.line, errObjectTooLarge)
	}
	s.current.text = append(append(s.current.text, line...), '\n')
	return err
}

func isMarker(line []byte, marker string) bool {
	n := len(marker)
	return len(line) >= n && string(line[:n]) == marker && (len(line) == n || line[n] == ' ' || line[n] == '\t')
}
