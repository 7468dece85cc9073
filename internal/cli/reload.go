package cli

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
)

// notifyHangups is called early, since until then SIGHUP ends the process.
func notifyHangups() <-chan os.Signal {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	return hangups
}

// reloadOn calls reload at each signal until the context ends.
func reloadOn(ctx context.Context, signals <-chan os.Signal, log *slog.Logger, reload func() error) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-signals:
		}
		if err := reload(); err != nil {
			log.Error("kept the previous configuration", "error", err)
		} else {
			log.Info("reloaded the configuration")
		}
	}
}
