package cli

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
)

// progress reports on a long run: in place on a terminal, and as an occasional line elsewhere.
type progress struct {
	out   io.Writer
	live  bool
	every time.Duration
	next  time.Time
}

func newProgress(out io.Writer) *progress {
	p := &progress{out: out, every: 10 * time.Second}
	_, _, p.live = terminalSize(out)
	if p.live {
		p.every = 250 * time.Millisecond
	}
	p.next = time.Now().Add(max(time.Second, p.every))
	return p
}

func (p *progress) show(text string) {
	if time.Now().Before(p.next) {
		return
	}
	p.next = time.Now().Add(p.every)
	if p.live {
		fmt.Fprint(p.out, "\r\x1b[K", text)
	} else {
		fmt.Fprintln(p.out, text)
	}
}

func (p *progress) clear() {
	if p.live {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}

// terminalSize reports whether out is a terminal that can be redrawn, and its size if so.
func terminalSize(out io.Writer) (columns, rows int, ok bool) {
	file, ok := out.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return 0, 0, false
	}
	columns, rows, err := term.GetSize(int(file.Fd()))
	return columns, rows, err == nil && columns > 0
}
