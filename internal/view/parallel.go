package view

import (
	"context"

	"k8s.io/client-go/util/workqueue"
)

// parallelReads is how many objects or clusters are looked at at a time.
const parallelReads = 16

// InParallel gives every item a result, so do has to heed a cancellation itself.
func InParallel[T, R any](items []T, do func(T) R) []R {
	results := make([]R, len(items))
	workqueue.ParallelizeUntil(context.Background(), parallelReads, len(items), func(i int) { results[i] = do(items[i]) })
	return results
}
