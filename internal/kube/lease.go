package kube

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/neap/neap/internal/engine/adapter"
)

const leaseName = "neap"

var errLapsed = errors.New("the lease has run out")

// lease is this process's hold on leadership.
type lease struct {
	client    typedcoordinationv1.LeasesGetter
	namespace string
	// until is when the present term ends unless it is renewed. It is nil before the first.
	until atomic.Pointer[time.Time]
	seen  adapter.Election
}

func (l *lease) lapsed() bool {
	until := l.until.Load()
	return until != nil && time.Until(*until) <= 0
}

// timedLock notes how long each write to the lease entitles this process to lead.
//
// The elector alone would not do: after a pause of the process it takes a whole renewal deadline
// to notice that the lease is lost, and another replica may lead all that while.
type timedLock struct {
	resourcelock.Interface
	lease *lease
	term  time.Duration
}

func (l timedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err == nil {
		l.lease.seen.Saw(record.HolderIdentity, nil)
	} else if !errors.Is(err, context.Canceled) {
		l.lease.seen.Saw("", ignoreGone(err))
	}
	return record, raw, err
}

func (l timedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

func (l timedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

func (l timedLock) write(ctx context.Context, record resourcelock.LeaderElectionRecord, call func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	holding := record.HolderIdentity == l.Identity()
	// An elector that resigns clears the lease without looking whose it has become.
	if !holding && l.lease.lapsed() {
		return errLapsed
	}
	until := time.Now().Add(l.term)
	err := call(ctx, record)
	if err == nil && holding {
		l.lease.until.Store(&until)
	}
	return err
}

// lead waits to be elected, and then calls work with a context that ends when leadership does:
// a third of the lease's duration before anyone else may take over. It gives the lease up once
// work has returned.
func (l *lease) lead(ctx context.Context, identity string, duration time.Duration, work func(context.Context) error) error {
	term := duration * 2 / 3
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: timedLock{lease: l, term: term, Interface: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: l.namespace, Name: leaseName},
			Client:    l.client, LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
		}},
		LeaseDuration: duration, RenewDeadline: term, RetryPeriod: duration / 8, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) { elected <- ctx },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	// The election outlives the context, so that the lease is held until work has stopped.
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	defer background.Wait()
	defer resign()
	background.Go(func() { elector.Run(election) })

	select {
	case <-ctx.Done():
		return nil
	case leading := <-elected:
		ctx, end := context.WithCancel(ctx)
		defer end()
		context.AfterFunc(leading, end)
		background.Go(func() {
			for ctx.Err() == nil && !l.lapsed() {
				sleep(ctx, time.Until(*l.until.Load()))
			}
			end()
		})
		return work(adapter.Term{Context: ctx, Lapsed: l.lapsed, End: end})
	}
}
