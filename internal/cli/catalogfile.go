package cli

import (
	"fmt"
	"os"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/catalog"
)

// readCatalog reads the file that --catalog names, and returns nil if it names none.
func readCatalog(path string) ([]cloud.MachineType, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--catalog: %w", err)
	}
	defer file.Close()
	types, err := catalog.Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return types, nil
}
