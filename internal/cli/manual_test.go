package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/neap/neap/internal/manifest"
)

// manual returns the text of every page by its path.
func manual(t *testing.T) map[string]string {
	t.Helper()
	pages := map[string]string{}
	for _, pattern := range []string{"../../*.md", "../../docs/*.md", "../../examples/*.md"} {
		paths, _ := filepath.Glob(pattern)
		if len(paths) == 0 {
			t.Fatalf("nothing matches %s", pattern)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			pages[path] = string(text)
		}
	}
	return pages
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	pages := manual(t)
	link := regexp.MustCompile(`]\(([^):#]*)#?([^):]*)\)`)
	punctuation := regexp.MustCompile(`[^\w -]`)
	for path, text := range pages {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			anchored := slices.ContainsFunc(strings.Split(pages[target], "\n#"), func(section string) bool {
				heading, _, _ := strings.Cut(strings.TrimLeft(section, "# "), "\n")
				return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-") == match[2]
			})
			if _, err := os.Stat(target); err != nil || match[2] != "" && !anchored {
				t.Errorf("%s: %s leads nowhere", path, match[0])
			}
		}
	}
}

func TestCommandsInTheManualAndInHelpHaveTheirFlags(t *testing.T) {
	pages := manual(t)
	root := newRootCommand()
	for _, command := range root.Commands() {
		pages[command.Name()+" --help"] = command.Example
		if command.Example == "" {
			t.Errorf("%s has no example", command.Name())
		}
	}
	for path, text := range pages {
		for _, match := range regexp.MustCompile("(?m)(?:^ *|`|\\| )neap ([a-z]+) ([^`#|\n]*)").FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", ""), -1) {
			i := slices.IndexFunc(root.Commands(), func(c *cobra.Command) bool { return c.Name() == match[1] })
			// What follows a bare -- belongs to another program.
			own, _, _ := strings.Cut(match[2], "-- ")
			for _, flag := range regexp.MustCompile(`(?:^| )--([a-z][a-z-]*)`).FindAllStringSubmatch(own, -1) {
				if i < 0 || flag[1] != "help" && root.Commands()[i].Flags().Lookup(flag[1]) == nil {
					t.Errorf("%s: neap %s has no --%s", path, match[1], flag[1])
				}
			}
		}
	}
}

func TestPoolsInTheManualAreValid(t *testing.T) {
	for path, text := range manual(t) {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(apiVersion: neap.dev/\\w+\nkind: Node.*?)```").FindAllStringSubmatch(text, -1) {
			if err := new(manifest.Input).Add(path, []byte(block[1])); err != nil {
				t.Error(err)
			}
		}
	}
}
