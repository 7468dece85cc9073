package supply

import (
	"encoding/binary"

	"github.com/neap/neap/internal/pack"
)

// AppendItem spells an item of a packing problem, its count aside, so that items which the packer cannot tell apart can be merged.
func AppendItem(key []byte, item *pack.Item) []byte {
	for _, amount := range item.Size {
		key = binary.AppendVarint(key, amount)
	}
	key = binary.AppendVarint(binary.AppendVarint(key, int64(item.Filter)), int64(len(item.Marks)))
	for _, counter := range item.Marks {
		key = binary.AppendVarint(key, int64(counter))
	}
	for _, c := range item.Caps {
		key = binary.AppendVarint(binary.AppendVarint(key, int64(c.Counter)), int64(c.Most))
	}
	return key
}
