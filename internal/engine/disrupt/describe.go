package disrupt

import (
	"fmt"
	"strings"

	"github.com/neap/neap/internal/model"
)

// Describe spells blockers out in one line.
func Describe(blockers []model.Blocker) string {
	const most = 5
	var parts []string
	for _, b := range blockers[:min(len(blockers), most)] {
		parts = append(parts, strings.TrimSpace(b.Object+" "+b.Detail))
	}
	if len(blockers) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(blockers)-most))
	}
	return strings.Join(parts, "; ")
}
