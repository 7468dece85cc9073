// Package sheet reads CSV as spreadsheets save it: with titles above the header, empty rows, and any of their separators.
package sheet

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"
)

// maxTitleRows bounds the search for the header.
const maxTitleRows = 20

// Sheet is a header and the rows below it.
type Sheet struct {
	Header []string
	rows   *csv.Reader
}

// Find returns the sheet under the first row that isHeader accepts, or nil. It spells that row's cells by columnName first.
func Find(data []byte, columnName func(cell string) string, isHeader func(names []string) bool) *Sheet {
	for _, separator := range ",;\t|" {
		rows := csv.NewReader(bytes.NewReader(data))
		rows.Comma = separator
		rows.Comment = '#'
		rows.FieldsPerRecord = -1
		rows.TrimLeadingSpace = separator != '\t'
		for range maxTitleRows {
			cells, _ := rows.Read() // A title need not be well-formed.
			for i, cell := range cells {
				cells[i] = columnName(strings.TrimSpace(cell))
			}
			if isHeader(cells) {
				return &Sheet{Header: cells, rows: rows}
			}
		}
	}
	return nil
}

// Separator returns what stands between the cells.
func (s *Sheet) Separator() rune { return s.rows.Comma }

// Each reads the rows that are not empty. It stops at the first error, and names its line.
func (s *Sheet) Each(read func(cells []string) error) error {
	for {
		cells, err := s.rows.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if strings.TrimSpace(strings.Join(cells, "")) == "" {
			continue
		}
		if err := read(cells); err != nil {
			line, _ := s.rows.FieldPos(0)
			return fmt.Errorf("line %d: %w", line, err)
		}
	}
}
