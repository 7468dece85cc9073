package model

import "testing"

func TestConstraints(t *testing.T) {
	labels := Labels{"n": "10", "f": "2.5", "s": "abc", "v": "1.3.0-beta1", "set": "a, b,c", "ports": "22, 8000-8010", "same": "abc"}
	for _, c := range []struct {
		key   string
		op    Operator
		value string
		want  bool
	}{
		{"s", Equal, "abc", true},
		{"missing", Equal, "", false},
		{"missing", NotEqual, "x", true},
		{"missing", NotEqual, "", false},
		{"n", Greater, "9", true},
		{"f", Less, "10", true},
		{"n", Less, "9a", true},
		{"n", LessOrEqual, "10.0", true},
		{"missing", Less, "z", false},
		{"s", Regexp, "b", true},
		{"s", Regexp, "(", false},
		{"v", Version, ">= 1.0", false},
		{"v", Version, ">= 1.3.0-alpha", true},
		{"f", Version, "~> 2.1", true},
		{"v", Semver, ">= 1.0.0, < 1.3.0", true},
		{"f", Semver, "~> 2.1", false},
		{"f", Semver, "2.5.0", true},
		{"f", Semver, "!= 2.5.0", false},
		{"s", Semver, "> 0.0.0", false},
		{"set", SetContains, "c ,b", true},
		{"set", SetContains, "a,d", false},
		{"set", SetContainsAny, "a,d", true},
		{"set", SetContainsAny, "d", false},
		{"ports", LeavesOut, "22", false},
		{"ports", LeavesOut, "8010", false},
		{"ports", LeavesOut, "801", true},
		{"missing", LeavesOut, "22", true},
		{"s", "unknown", "abc", false},
	} {
		if got := (Requirement{Key: c.key, Operator: c.op, Values: []string{c.value}}).Matches(labels); got != c.want {
			t.Errorf("%s (%q) %s %q = %t", c.key, labels[c.key], c.op, c.value, got)
		}
	}
	for other, want := range map[string]bool{"same": true, "n": false, "missing": false} {
		if got := (Requirement{Key: "s", Operator: Equal, OtherKey: other}).Matches(labels); got != want {
			t.Errorf("s = %s is %t", other, got)
		}
	}
}

func FuzzConstraint(f *testing.F) {
	f.Add("1.2.3", ">= 1.0.0, < 2")
	f.Add("22,80-90", "85")
	f.Fuzz(func(t *testing.T, left, right string) {
		holds := func(op Operator) bool {
			return Requirement{Key: "k", Operator: op, Values: []string{right}}.Matches(Labels{"k": left})
		}
		for _, op := range []Operator{Regexp, Version, Semver, LeavesOut} {
			holds(op)
		}
		if holds(Equal) == holds(NotEqual) || holds(Less) && holds(GreaterOrEqual) || holds(SetContains) && !holds(SetContainsAny) {
			t.Errorf("the operators contradict each other on %q and %q", left, right)
		}
	})
}
