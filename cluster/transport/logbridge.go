package transport

import (
	"context"
	"log/slog"

	"github.com/hashicorp/go-hclog"
)

// logBridge passes Proto.Actor's warnings and errors to hclog. Below that it
// only narrates.
type logBridge struct{ log hclog.Logger }

func (b logBridge) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (b logBridge) Handle(_ context.Context, record slog.Record) error {
	var pairs []any
	record.Attrs(func(attr slog.Attr) bool {
		pairs = append(pairs, attr.Key, attr.Value.Any())
		return true
	})
	level := hclog.Warn
	if record.Level >= slog.LevelError {
		level = hclog.Error
	}
	b.log.Log(level, record.Message, pairs...)
	return nil
}

func (b logBridge) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		b.log = b.log.With(attr.Key, attr.Value.Any())
	}
	return b
}

func (b logBridge) WithGroup(name string) slog.Handler { return logBridge{b.log.Named(name)} }
