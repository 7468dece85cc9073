//go:build ruleguard

package main

// The linter compiles the rules in ../tools within the module that it checks, so this one must require their language too.
import _ "github.com/quasilyte/go-ruleguard/dsl"
