package sim

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/neap/neap/internal/sim/scenario"
)

// Sweep runs a scenario once for each of count seeds from first on, on every core, and returns the
// results in the order of their seeds, without their series. Progress, if set, is told how many are done.
func Sweep(ctx context.Context, s *scenario.Scenario, first uint64, count int, progress func(done int)) ([]*Result, error) {
	results := make([]*Result, count)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	var mu sync.Mutex
	done := 0
	for i := 0; i < count && ctx.Err() == nil; i++ {
		group.Go(func() error {
			seed := first + uint64(i)
			result, err := Run(ctx, s, Options{Seed: seed})
			if err != nil {
				return fmt.Errorf("seed %d: %w", seed, err)
			}
			results[i] = result
			result.Series = nil
			mu.Lock()
			defer mu.Unlock()
			done++
			if progress != nil {
				progress(done)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if done < count {
		return nil, context.Cause(ctx)
	}
	return results, nil
}
