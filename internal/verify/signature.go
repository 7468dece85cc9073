package verify

import (
	"strconv"
	"strings"

	"github.com/neap/neap/internal/model"
)

// signature spells a rule, so that equal rules of different shapes are judged together.
type signature struct{ strings.Builder }

func (s *signature) words(words ...string) {
	for _, word := range words {
		s.WriteString(word)
		s.WriteByte(0)
	}
	s.WriteByte(1)
}

func (s *signature) selector(selector model.Selector) {
	for _, r := range selector {
		s.words(r.Key, string(r.Operator), r.OtherKey)
		s.words(r.Values...)
	}
	s.WriteByte(2)
}

func (s *signature) nodeRules(rules []model.NodeRule) {
	for _, r := range rules {
		s.words()
		for _, term := range r.Terms {
			s.selector(term)
		}
	}
}

func (s *signature) tolerations(tolerations []model.Toleration) {
	for _, t := range tolerations {
		s.words(t.Key, t.Value, string(t.Effect), strconv.FormatBool(t.AnyValue))
	}
}

func (s *signature) rule(selector model.PodSelector, key string, numbers ...int) {
	s.words(key)
	s.selector(selector.Labels)
	s.words(selector.Namespaces...)
	if selector.NamespaceSelector != nil {
		s.selector(*selector.NamespaceSelector)
	}
	for _, number := range numbers {
		s.words(strconv.Itoa(number))
	}
}

// shared is a rule with all the families that carry it.
type shared[R any] struct {
	rule     R
	carriers []*family
}

// ruleSet gathers equal rules, in the order in which they were first met.
type ruleSet[R any] struct {
	rules []*shared[R]
	index map[string]*shared[R]
}

func (b *ruleSet[R]) add(sig *signature, rule R, carrier *family) {
	entry := b.index[sig.String()]
	if entry == nil {
		if b.index == nil {
			b.index = map[string]*shared[R]{}
		}
		entry = &shared[R]{rule: rule}
		b.index[sig.String()] = entry
		b.rules = append(b.rules, entry)
	}
	if last := len(entry.carriers) - 1; last < 0 || entry.carriers[last] != carrier {
		entry.carriers = append(entry.carriers, carrier)
	}
}
