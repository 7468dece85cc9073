package policy

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/neap/neap/internal/nomad"
)

// File is what one file of policies holds.
type File struct {
	// Policies are the cluster policies that are enabled.
	Policies []*Policy
	Skipped  []Skipped
}

// Skipped is a policy, or a whole job, that is not Neap's to run.
type Skipped struct{ Object, Why string }

// Limits on a policy file.
const (
	maxFileSize = 256 << 10
	maxNesting  = 64
)

// evalContext has the one function that Nomad Autoscaler offers to a policy file.
var evalContext = &hcl.EvalContext{Functions: map[string]function.Function{"jsonencode": stdlib.JSONEncodeFunc}}

var (
	scalingInHCL  = regexp.MustCompile(`(?m)^\s*scaling(\s*"[^"\n]*"|\s+[\w-]+)?\s*\{`)
	scalingInJSON = regexp.MustCompile(`\A\s*\{\s*("//"\s*:\s*"([^"\\]|\\.)*"\s*,\s*)*"scaling"\s*:`)
)

// HasScaling reports whether a file has a scaling block, and so is one for Parse.
func HasScaling(data []byte) bool { return scalingInHCL.Match(data) || scalingInJSON.Match(data) }

const staysWithPeer = "keep Nomad Autoscaler running for it"

// Parse reads a file of policies, in HCL or in JSON.
func Parse(filename string, data []byte) (File, error) {
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	// Only the content counts, as a policy's file may have any name.
	if nomad.IsJob("", data) {
		why := "it is a job, and Neap scales no job: if it has a scaling block, " + staysWithPeer +
			"; if a template in it writes cluster policies, give those as files of their own"
		return File{Skipped: []Skipped{{filename, why}}}, nil
	}
	blocks, err := scalingBlocks(filename, data)
	if err != nil {
		return File{}, err
	}
	var file File
	for _, block := range blocks {
		if err := file.add(filename, block); err != nil {
			return File{}, err
		}
	}
	return file, nil
}

func scalingBlocks(filename string, data []byte) (hcl.Blocks, error) {
	if len(data) > maxFileSize || nesting(data) > maxNesting {
		return nil, fmt.Errorf("%s: a policy file has at most %d KiB and %d levels of brackets", filename, maxFileSize>>10, maxNesting)
	}
	var file *hcl.File
	var problems hcl.Diagnostics
	// No HCL begins with a bracket, and a pipe has no name to go by.
	if bytes.IndexAny(bytes.TrimSpace(data), "{[") == 0 {
		file, problems = json.Parse(data, filename)
	} else {
		file, problems = hclsyntax.ParseConfig(data, filename, hcl.InitialPos)
	}
	if problems.HasErrors() {
		return nil, problems
	}
	content, problems := file.Body.Content(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "scaling", LabelNames: []string{"name"}}}})
	if problems.HasErrors() {
		return nil, problems
	}
	if len(content.Blocks) == 0 {
		return nil, fmt.Errorf("%s has no scaling block", filename)
	}
	return content.Blocks, nil
}

func nesting(data []byte) (deepest int) {
	depth := 0
	for _, b := range data {
		switch b {
		case '{', '[', '(':
			depth++
			deepest = max(deepest, depth)
		case '}', ']', ')':
			depth = max(0, depth-1)
		}
	}
	return deepest
}

func (f *File) add(filename string, block *hcl.Block) error {
	name := block.Labels[0]
	var o outline
	if problems := gohcl.DecodeBody(block.Body, evalContext, &o); problems.HasErrors() {
		return problems
	}
	if why := o.whySkipped(); why != "" {
		f.Skipped = append(f.Skipped, Skipped{Title(name), why})
		return nil
	}
	var whole scalingBlock
	if problems := gohcl.DecodeBody(block.Body, evalContext, &whole); problems.HasErrors() {
		return problems
	}
	var r reader
	f.Policies = append(f.Policies, r.policy(name, whole))
	if r.err != nil {
		return fmt.Errorf("%s: %s: %w", filename, Title(name), r.err)
	}
	return nil
}

// Title names a policy in messages.
func Title(name string) string { return fmt.Sprintf("scaling %q", name) }

// outline is as much of a scaling block as tells whether Neap runs it. The rest of one that is
// skipped is never decoded: it may have strategies, queries and keys that only Nomad Autoscaler knows.
type outline struct {
	Enabled *bool  `hcl:"enabled"`
	Type    string `hcl:"type,optional"`
	Policy  *struct {
		Target *targetOutline `hcl:"target,block"`
		Rest   hcl.Body       `hcl:",remain"`
	} `hcl:"policy,block"`
	Rest hcl.Body `hcl:",remain"`
}

type targetOutline struct {
	Plugin string   `hcl:"name,label"`
	Job    *string  `hcl:"Job"`
	Group  *string  `hcl:"Group"`
	Rest   hcl.Body `hcl:",remain"`
}

// whySkipped returns "" for a cluster policy that is enabled.
func (o *outline) whySkipped() string {
	switch {
	case o.Enabled != nil && !*o.Enabled:
		return "the policy is not enabled"
	case o.Type == "vertical_cpu" || o.Type == "vertical_mem":
		return "it sizes a task, and Neap scales only clusters; " + staysWithPeer
	case o.Type == "horizontal" || o.targetsTaskGroup():
		return "it scales a task group, and Neap scales only clusters; " + staysWithPeer
	}
	return ""
}

// targetsTaskGroup holds whatever the type says, since in Nomad Autoscaler the target decides what is scaled.
func (o *outline) targetsTaskGroup() bool {
	if o.Policy == nil || o.Policy.Target == nil {
		return false
	}
	t := o.Policy.Target
	return t.Plugin == "nomad-target" || t.Job != nil && t.Group != nil
}
