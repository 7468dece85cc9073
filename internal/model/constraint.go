package model

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/go-version"
)

// The operators of attribute constraints, which mean what they mean to Nomad's scheduler. Each
// compares the label Key with the one entry of Values, or with the label OtherKey. Nomad's is_set
// and is_not_set are Exists and DoesNotExist.
const (
	Equal Operator = "="
	// NotEqual takes a missing label for the empty string. All others fail on a missing label.
	NotEqual Operator = "!="
	// The orderings compare integers if both sides are, else decimals, else text.
	Less           Operator = "<"
	LessOrEqual    Operator = "<="
	Greater        Operator = ">"
	GreaterOrEqual Operator = ">="
	Regexp         Operator = "regexp"
	// Version admits a prerelease only if the constraint names one; Semver orders it before its release.
	Version        Operator = "version"
	Semver         Operator = "semver"
	SetContains    Operator = "set_contains"
	SetContainsAny Operator = "set_contains_any"

	// LeavesOut holds unless the label, a list such as "22,8000-8010", covers the number.
	LeavesOut Operator = "leaves out"
)

func (r Requirement) matchesConstraint(labels Labels) bool {
	left, hasLeft := labels[r.Key]
	right := ""
	hasRight := false
	if r.OtherKey != "" {
		right, hasRight = labels[r.OtherKey]
	} else if len(r.Values) == 1 {
		right = r.Values[0]
		hasRight = true
	}
	switch r.Operator {
	case NotEqual:
		return left != right
	case LeavesOut:
		return !covers(left, right)
	default:
		return hasLeft && hasRight && r.Operator.relates(left, right)
	}
}

func (op Operator) relates(left, right string) bool {
	switch op {
	case Equal:
		return left == right
	case Less, LessOrEqual, Greater, GreaterOrEqual:
		return op.orders(left, right)
	case Regexp, Version, Semver:
		return compiled(op, right)(left)
	case SetContains:
		have := members(left)
		return !slices.ContainsFunc(members(right), func(m string) bool { return !slices.Contains(have, m) })
	case SetContainsAny:
		have := members(left)
		return slices.ContainsFunc(members(right), func(m string) bool { return slices.Contains(have, m) })
	default:
		return false
	}
}

func (op Operator) orders(left, right string) bool {
	leftInt, errLeft := strconv.ParseInt(left, 10, 64)
	rightInt, errRight := strconv.ParseInt(right, 10, 64)
	if errLeft == nil && errRight == nil {
		return compares(op, leftInt, rightInt)
	}
	leftFloat, errLeft := strconv.ParseFloat(left, 64)
	rightFloat, errRight := strconv.ParseFloat(right, 64)
	if errLeft == nil && errRight == nil {
		return compares(op, leftFloat, rightFloat)
	}
	return compares(op, left, right)
}

func compares[T cmp.Ordered](op Operator, left, right T) bool {
	switch op {
	case Less:
		return left < right
	case LessOrEqual:
		return left <= right
	case Greater:
		return left > right
	case GreaterOrEqual:
		return left >= right
	case NotEqual:
		return left != right
	default:
		return left == right
	}
}

func members(list string) []string {
	items := strings.Split(list, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}

func covers(ranges, number string) bool {
	return ranges != "" && slices.ContainsFunc(members(ranges), func(item string) bool {
		low, high, _ := strings.Cut(item, "-")
		return LessOrEqual.orders(strings.TrimSpace(low), number) &&
			LessOrEqual.orders(number, cmp.Or(strings.TrimSpace(high), low))
	})
}

type pattern struct {
	operator Operator
	text     string
}

// patterns saves compiling a constraint for every machine. No result depends on what it holds.
var patterns = struct {
	sync.Mutex
	tests map[pattern]func(string) bool
}{tests: map[pattern]func(string) bool{}}

const maxPatterns = 4096

func compiled(op Operator, text string) func(string) bool {
	patterns.Lock()
	defer patterns.Unlock()
	key := pattern{op, text}
	test, ok := patterns.tests[key]
	if !ok {
		if len(patterns.tests) >= maxPatterns {
			clear(patterns.tests)
		}
		test = key.compile()
		patterns.tests[key] = test
	}
	return test
}

// compile returns a test that nothing passes if the pattern is malformed.
func (p pattern) compile() func(string) bool {
	switch p.operator {
	case Regexp:
		if re, err := regexp.Compile(p.text); err == nil {
			return re.MatchString
		}
	case Version:
		if constraints, err := version.NewConstraint(p.text); err == nil {
			return onVersion(constraints.Check)
		}
	case Semver:
		if bounds, ok := semverBounds(p.text); ok {
			return onVersion(func(v *version.Version) bool {
				return !slices.ContainsFunc(bounds, func(b semverBound) bool { return !compares(b.operator, v.Compare(b.version), 0) })
			})
		}
	}
	return func(string) bool { return false }
}

func onVersion(check func(*version.Version) bool) func(string) bool {
	return func(text string) bool {
		v, err := version.NewVersion(text)
		return err == nil && check(v)
	}
}

type semverBound struct {
	operator Operator
	version  *version.Version
}

func semverBounds(list string) ([]semverBound, bool) {
	var bounds []semverBound
	for _, item := range members(list) {
		number := strings.TrimLeft(item, "<>=!")
		op := cmp.Or(Operator(strings.TrimSuffix(item, number)), Equal)
		v, err := version.NewSemver(strings.TrimSpace(number))
		if err != nil || !slices.Contains([]Operator{Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual}, op) {
			return nil, false
		}
		bounds = append(bounds, semverBound{op, v})
	}
	return bounds, true
}
