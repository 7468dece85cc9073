package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// checkReportPath keeps a long run from ending with nowhere to put its report, and a slip from overwriting the input.
func checkReportPath(path string) error {
	if extension := strings.ToLower(filepath.Ext(path)); path == "" || slices.Contains([]string{".json", ".yaml", ".yml", ".csv", ".gz"}, extension) {
		return fmt.Errorf("--report takes the name of the HTML file to write, such as saving.html, and not %q", path)
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("--report: %w", err)
	}
	return nil
}

func writeReport(path string, write func(io.Writer) error) error {
	var page bytes.Buffer
	if err := write(&page); err != nil {
		return err
	}
	return os.WriteFile(path, page.Bytes(), 0o666)
}
