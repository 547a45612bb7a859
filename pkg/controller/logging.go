package controller

import (
	"context"
	"log/slog"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// takeOverLogging sends the libraries' logs to log, and returns the logger for the manager.
func takeOverLogging(log *slog.Logger) logr.Logger {
	logger := logr.FromSlogHandler(quietRelease{log.Handler()})
	ctrllog.SetLogger(logger)
	klog.SetLogger(logger)
	return logger
}

// quietRelease drops the error that the manager logs when it gives up its Lease on a clean stop.
// A Lease that is really lost ends Run with an error.
type quietRelease struct{ slog.Handler }

func (h quietRelease) Handle(ctx context.Context, record slog.Record) error {
	isRelease := false
	if record.Message == "error received after stop sequence was engaged" {
		record.Attrs(func(attr slog.Attr) bool {
			isRelease = attr.Value.String() == "leader election lost"
			return !isRelease
		})
	}
	if isRelease {
		return nil
	}
	return h.Handler.Handle(ctx, record)
}
