package settings

import (
	"io"
	"log/slog"
)

// verbose is logr's V(1). Higher levels stay off, since there client-go logs whole requests, Secrets included.
const verbose = slog.LevelInfo - 1

var logLevels = map[string]slog.Level{"debug": verbose, "info": slog.LevelInfo, "error": slog.LevelError}

func newLogger(out io.Writer, level, format string) *slog.Logger {
	options := &slog.HandlerOptions{Level: logLevels[level], ReplaceAttr: nameVerboseLevel}
	if format == "text" {
		return slog.New(slog.NewTextHandler(out, options))
	}
	return slog.New(slog.NewJSONHandler(out, options))
}

// nameVerboseLevel prints DEBUG where slog would print DEBUG+3.
func nameVerboseLevel(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.LevelKey && attr.Value.Any() == verbose {
		return slog.Any(slog.LevelKey, slog.LevelDebug)
	}
	return attr
}
