package sim

import (
	"fmt"
	"hash"
	"io"
	"log/slog"
	"strconv"
)

// tracer writes down what happens in a run.
type tracer struct {
	clock *clock
	hash  hash.Hash
	// out is nil if nobody is reading.
	out io.Writer
	// reader, if set, is given each line without its time.
	reader func(line string)
}

// log adds a line to the trace, and so to its hash.
func (t *tracer) log(verb, object, detail string) {
	line := strconv.AppendInt(make([]byte, 0, 128), int64(t.clock.elapsed), 10)
	for _, field := range []string{verb, object, detail} {
		line = append(append(line, ' '), field...)
	}
	t.hash.Write(append(line, '\n'))
	t.remark(verb, object, detail)
}

// remark shows a line in the trace and leaves the hash alone, so that rewording a message does not change it.
func (t *tracer) remark(verb, object, detail string) {
	if t.out != nil {
		fmt.Fprintf(t.out, "%-11s %-16s %s %s\n", t.clock.elapsed, verb, object, detail)
	}
	if t.reader != nil {
		t.reader(verb + " " + object + " " + detail)
	}
}

// engineLog returns where an engine's own log goes: into the trace, if anyone is reading.
func (t *tracer) engineLog() *slog.Logger {
	if t.out == nil {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(slog.NewTextHandler(t.out, &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Key == slog.TimeKey {
				return slog.String("at", t.clock.elapsed.String())
			}
			return attr
		},
	}))
}

// muteTrace stops the showing of lines. They still go into the hash.
func (t *tracer) muteTrace() { t.out = nil }
