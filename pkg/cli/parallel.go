package cli

import (
	"golang.org/x/sync/errgroup"
)

// parallelReads is how many objects or clusters a command looks at at a time.
const parallelReads = 16

func inParallel[T, R any](items []T, do func(T) R) []R {
	results := make([]R, len(items))
	var running errgroup.Group
	running.SetLimit(parallelReads)
	for i, item := range items {
		running.Go(func() error {
			results[i] = do(item)
			return nil
		})
	}
	_ = running.Wait() // Failures are in the results.
	return results
}
