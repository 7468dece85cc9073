// Package alias bounds what the aliases of a YAML file expand to, and carries anchors from one piece of a document to the next.
//
// The YAML libraries count the nodes that aliases stand for, and not their bytes. To them, a long string that is
// repeated thirty thousand times is a small document.
package alias

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// Aliases may make a file this many times larger, and add freeBytes beyond that.
const (
	mostGrowth = 50
	freeBytes  = 16 << 20
)

// ErrTooLarge says that a file's aliases stand for far more than the file holds.
var ErrTooLarge = fmt.Errorf("its aliases expand past the limit, which is %d MiB more than %d times the size of the file", freeBytes>>20, mostGrowth)

var errEndless = errors.New("an anchor holds an alias of itself")

// Both also match inside some strings, which costs a parse and changes nothing.
var (
	anchorMark = regexp.MustCompile(`(?:^|[\s\[{,:?])&[\w-]`)
	aliasMark  = regexp.MustCompile(`\*([\w-]+)`)
)

// Check refuses a document whose aliases expand past the limit. What else is wrong with it is left for its decoder to say.
func Check(text []byte) error {
	_, err := new(File).Resolve(text, false)
	return err
}

// File is the state of one file that is read in pieces. Its zero value is ready for the first.
type File struct {
	// read and expanded are the bytes of the pieces so far, and of what those with aliases stand for.
	read, expanded int
	// anchors are those of the document's earlier pieces.
	anchors map[string]*yaml.Node
}

// Resolve returns a piece as text that can be parsed by itself. continued says that more of the same document
// follows. Each piece of such a document must be a mapping in block style.
func (f *File) Resolve(text []byte, continued bool) ([]byte, error) {
	f.read += len(text)
	if !continued {
		defer func() { f.anchors = nil }()
	}
	stubs := f.stubsFor(text)
	if stubs == nil && (bytes.IndexByte(text, '&') < 0 || !anchorMark.Match(text)) {
		return text, nil
	}
	var document yaml.Node
	err := yaml.Unmarshal(append(stubs, text...), &document)
	if err != nil && stubs != nil {
		return nil, err
	} else if err != nil || len(document.Content) == 0 {
		return text, nil
	}
	root := document.Content[0]
	w := walk{earlier: map[*yaml.Node]*yaml.Node{}, sizes: map[*yaml.Node]int{}, anchors: f.anchors}
	if stubs != nil {
		for _, stub := range root.Content[1].Content {
			w.earlier[stub] = f.anchors[stub.Anchor]
		}
		root.Content = root.Content[2:]
	}
	if continued && w.anchors == nil {
		w.anchors = map[string]*yaml.Node{}
		f.anchors = w.anchors
	}
	size, err := w.inline(root)
	if err != nil {
		return nil, err
	}
	f.expanded += size
	if f.expanded > freeBytes+mostGrowth*f.read {
		return nil, ErrTooLarge
	}
	if stubs == nil {
		return text, nil
	}
	return yaml.Marshal(root)
}

// stubsFor returns a line that declares the anchors of earlier pieces which the text may use, or nil if there are none.
func (f *File) stubsFor(text []byte) []byte {
	if len(f.anchors) == 0 {
		return nil
	}
	var names []byte
	declared := map[string]bool{}
	for _, match := range aliasMark.FindAllSubmatch(text, -1) {
		name := string(match[1])
		if f.anchors[name] != nil && !declared[name] {
			declared[name] = true
			names = fmt.Appendf(names, "&%s 0, ", name)
		}
	}
	if names == nil {
		return nil
	}
	return fmt.Appendf(nil, "anchors: [%s]\n", names)
}

// walk replaces each alias of a piece by its anchor's node, which is shared and not copied.
type walk struct {
	// earlier has the node for which each stub stands.
	earlier map[*yaml.Node]*yaml.Node
	// sizes are those of the nodes that have been walked, and unfinished while a node's own walk lasts.
	sizes map[*yaml.Node]int
	// anchors, if not nil, receives those that the piece declares.
	anchors map[string]*yaml.Node
}

const (
	unfinished = -1
	// vast keeps sums from overflowing, as a size can double with every line.
	vast = 1 << 40
)

// inline returns about how many bytes a node would take if it were written out.
func (w *walk) inline(node *yaml.Node) (int, error) {
	size, walked := w.sizes[node]
	if size == unfinished {
		return 0, errEndless
	} else if walked {
		return size, nil
	}
	w.sizes[node] = unfinished
	if node.Anchor != "" && w.anchors != nil {
		w.anchors[node.Anchor] = node
	}
	node.Anchor = ""
	node.HeadComment = ""
	node.LineComment = ""
	node.FootComment = ""
	size = len(node.Value) + len(`"",`)
	for i, child := range node.Content {
		if child.Kind == yaml.AliasNode {
			child = child.Alias
		}
		if anchored := w.earlier[child]; anchored != nil {
			child = anchored
		}
		node.Content[i] = child
		more, err := w.inline(child)
		if err != nil {
			return 0, err
		}
		size = min(size+more, vast)
	}
	w.sizes[node] = size
	return size, nil
}
