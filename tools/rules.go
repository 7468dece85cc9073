//go:build ruleguard

// Package tools holds the rules of style that no stock linter has. golangci-lint reads it through gocritic.
package tools

import "github.com/quasilyte/go-ruleguard/dsl"

func severalAssignments(m dsl.Matcher) {
	m.Match(`$a, $b = $c, $d`).
		Where(m["a"].Text != m["d"].Text || m["b"].Text != m["c"].Text).
		Report(`write one assignment to a line`)
	m.Match(`$_, $_, $_, $*_ = $_, $_, $_, $*_`).Report(`write one assignment to a line`)
}

func changeInHeader(m dsl.Matcher) {
	m.Match(
		`if $*_ = $*_; $_ { $*_ }`,
		`if $*_ = $*_; $_ { $*_ } else { $*_ }`,
		`if $*_ = $*_; $_ { $*_ } else if $*_ { $*_ }`,
		`switch $*_ = $*_; { $*_ }`,
		`switch $*_ = $*_; $_ { $*_ }`,
	).Report(`make the change on a line of its own, where it is not read past`)
}
