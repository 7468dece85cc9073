package demo

import (
	"context"
	"strings"
	"testing"

	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/neap/neap/internal/web"
)

// frames keeps the latest screen, and ends the demo after some.
type frames struct {
	last string
	left int
	stop context.CancelFunc
}

func (f *frames) Write(p []byte) (int, error) {
	if strings.HasSuffix(string(p), clearBelow) {
		f.last = string(p)
		f.left--
		if f.left == 0 {
			f.stop()
		}
	}
	return len(p), nil
}

func TestTheScreenFitsTheTerminal(t *testing.T) {
	for _, size := range [][2]int{{80, 24}, {20, 5}} {
		ctx, stop := context.WithCancel(t.Context())
		out := &frames{left: 2, stop: stop}
		err := Run(ctx, Options{
			Out: out, Speed: 300, Color: true, Site: web.New(web.Options{}), Address: "http://127.0.0.1:8085",
			Terminal: func() (int, int, bool) { return size[0], size[1], true },
		})
		if err != nil {
			t.Fatal(err)
		}
		screen := strings.NewReplacer(cursorHome, "", clearLine, "", clearBelow, "").Replace(out.last)
		t.Log("\n" + text.StripEscape(screen))
		if strings.Count(screen, "\n") >= size[1] || text.LongestLineLen(screen) >= size[0] {
			t.Errorf("the screen does not fit %v", size)
		}
		if size[0] == 80 && !strings.Contains(screen, "■") {
			t.Error("no node with work is shown")
		}
	}
}
