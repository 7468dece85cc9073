// Package report lays out plans, explanations and catalogs for people.
package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/neap/neap/internal/model"
)

// Printable keeps text that came from a cluster or a file from acting on a terminal.
func Printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// page is text made of sections, set apart by empty lines.
type page struct{ strings.Builder }

func (p *page) section(format string, args ...any) {
	if p.Len() > 0 {
		p.WriteByte('\n')
	}
	p.line(format, args...)
}

func (p *page) line(format string, args ...any) {
	p.WriteString(strings.TrimRight(Printable(fmt.Sprintf(format, args...)), " ") + "\n")
}

// paragraph wraps text that is too long for a terminal's line.
func (p *page) paragraph(words string) {
	const width = 110
	for line := range strings.SplitSeq(text.WrapSoft(Printable(words), width), "\n") {
		p.line("%s", line)
	}
}

// table writes indented columns. A heading that starts with ">" is that of a column of numbers.
func (p *page) table(headings []string, rows [][]string) {
	style := table.StyleDefault
	style.Options = table.OptionsNoBordersAndSeparators
	style.Format.Header = text.FormatDefault
	style.Box.PaddingLeft = "  "
	style.Box.PaddingRight = ""
	t := table.NewWriter()
	t.SetStyle(style)
	var header table.Row
	var columns []table.ColumnConfig
	for i, heading := range headings {
		name, numeric := strings.CutPrefix(heading, ">")
		header = append(header, name)
		if numeric {
			columns = append(columns, table.ColumnConfig{Number: i + 1, Align: text.AlignRight, AlignHeader: text.AlignRight})
		}
	}
	t.AppendHeader(header)
	t.SetColumnConfigs(columns)
	for _, cells := range rows {
		row := make(table.Row, len(cells))
		for i, cell := range cells {
			row[i] = Printable(cell)
		}
		t.AppendRow(row)
	}
	for line := range strings.SplitSeq(t.Render(), "\n") {
		p.line("%s", line)
	}
}

// tally counts names, to list the most frequent.
type tally map[string]int

func (t tally) String() string {
	names := make([]string, 0, len(t))
	for name := range t {
		names = append(names, name)
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(t[b]-t[a], strings.Compare(a, b)) })
	for i, name := range names {
		if t[name] > 1 {
			names[i] = fmt.Sprintf("%s ×%d", name, t[name])
		}
	}
	return model.Some(names)
}

// grouped splits items by key, in the order in which each key first appears.
func grouped[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		i, known := index[key(item)]
		if !known {
			i = len(groups)
			index[key(item)] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}
