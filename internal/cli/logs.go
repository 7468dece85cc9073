package cli

import (
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/pflag"
)

// logFlags say what is logged, and how.
type logFlags struct {
	level  slog.Level
	format string
}

func addLogFlags(flags *pflag.FlagSet) *logFlags {
	f := &logFlags{}
	flags.TextVar(&f.level, "log-level", slog.LevelInfo, "the least `level` that is logged: debug, info, warn or error")
	flags.StringVar(&f.format, "log-format", "text", "the `format` of log lines: text or json")
	return f
}

func (f *logFlags) open(w io.Writer) (*slog.Logger, error) {
	options := &slog.HandlerOptions{Level: f.level}
	switch f.format {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	}
	return nil, fmt.Errorf("--log-format must be text or json; got %q", f.format)
}

// warningLog is the log of a command that ends by itself, and has no flags for one.
func warningLog(w io.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelWarn}))
}
