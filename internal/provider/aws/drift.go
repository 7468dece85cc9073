package aws

import (
	"context"
	"fmt"
	"strings"

	"github.com/neap/neap/cloud"
)

// revisionOf is an instance's Revision. The class's part is empty for one that Neap did not launch.
func revisionOf(classRevision, imageID string) string { return classRevision + "/" + imageID }

// Drift compares an instance with the class as it resolves now, which is at most a minute old.
// Of an adopted instance only the image can be compared.
func (l *launcher) Drift(ctx context.Context, pool cloud.Pool, instance cloud.Instance) (string, error) {
	revision, imageID, _ := strings.Cut(instance.Revision, "/")
	adopted := instance.Token == ""
	if imageID == "" || adopted && pool.Class.Kind != classKind {
		return "", nil
	}
	c, err := l.classes.resolve(ctx, pool)
	if err != nil {
		return "", err
	}
	if !adopted && revision != c.revision {
		return fmt.Sprintf("%s %s has changed", classKind, c.name), nil
	}
	all, err := l.catalog.readHardware(ctx)
	if err != nil {
		return "", err
	}
	if now, ok := c.imageFor(all.types[instance.MachineType]); ok && now.id != imageID {
		return fmt.Sprintf("the image is now %s, not %s", now.id, imageID), nil
	}
	return "", nil
}
