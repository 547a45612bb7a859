package controller

import (
	"context"
	"errors"
	"net/http"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// addProbes serves /healthz and /readyz. Neither asks about the Lease or a target:
// a standby must be ready for a rolling update to go on, and a restart mends no target.
func addProbes(mgr manager.Manager, source rest.Interface) error {
	sourceIsHealthy := func(request *http.Request) error {
		return source.Get().AbsPath("/healthz").Timeout(5 * time.Second).Do(request.Context()).Error()
	}
	cacheIsFilled := func(request *http.Request) error {
		ctx, cancel := context.WithTimeout(request.Context(), 500*time.Millisecond)
		defer cancel()
		if !mgr.GetCache().WaitForCacheSync(ctx) {
			return errors.New("the cache of the source is not filled yet")
		}
		return nil
	}
	return errors.Join(
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddHealthzCheck("source", sourceIsHealthy),
		mgr.AddReadyzCheck("cache", cacheIsFilled),
	)
}
