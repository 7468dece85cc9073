package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

const (
	pageSize = 500
	// pageTimeout bounds one page of a list, and watchTime is the least for which a watch is asked to last.
	pageTimeout = time.Minute
	watchTime   = 5 * time.Minute
	// absentRecheck is how often a resource that is not served is looked for again.
	absentRecheck = 30 * time.Second
	longestPause  = 8 * time.Second
)

var errUnread = errors.New("not read yet")

// informer lists and watches one resource, and hands each object on as it arrives.
//
// client-go's informers hold a whole list in memory before they pass any of it on, which for
// 150,000 pods is gigabytes, and do not say when their watch is down. This one keeps only names
// and versions, and knows when it is behind.
type informer struct {
	name string
	// open returns the resource's client, or nil if the cluster does not serve it.
	open func(ctx context.Context) (cache.ListerWatcherWithContext, error)
	// set takes over a new or changed object. For a deleted one it is given nil.
	set func(key types.NamespacedName, object runtime.Object)
	// dispensable resources read as none if they may not be read.
	dispensable bool

	source cache.ListerWatcherWithContext
	known  map[types.NamespacedName]string
	// version is where a watch carries on from. It is empty when a list is needed.
	version string

	mu      sync.Mutex
	trouble error
}

// behind returns why what was handed on may be out of date, or nil.
func (i *informer) behind() error {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.trouble
}

func (i *informer) setTrouble(err error) (was error) {
	if err != nil {
		err = fmt.Errorf("%s: %w", i.name, err)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	was = i.trouble
	i.trouble = err
	return was
}

// run follows the resource until the context ends. After a failure it waits for pause, and
// longer each time.
func (i *informer) run(ctx context.Context, log *slog.Logger, pause time.Duration) {
	for delay := pause; ctx.Err() == nil; {
		began := time.Now()
		var err error
		if i.version == "" {
			err = i.relist(ctx)
		}
		if err == nil && i.source == nil {
			sleep(ctx, absentRecheck)
			continue
		}
		if err == nil {
			err = i.follow(ctx)
		}
		if err != nil && ctx.Err() == nil && i.setTrouble(err) == nil {
			log.Warn("lost track of a resource; nothing is removed until it is read again", "resource", i.name, "error", err)
		}
		if err == nil || time.Since(began) > longestPause {
			delay = pause
		} else if apierrors.IsResourceExpired(err) {
			sleep(ctx, pause)
		} else {
			sleep(ctx, wait.Jitter(delay, 0.2))
			delay = min(2*delay, longestPause)
		}
	}
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

// relist reads the resource page by page. Only a list that is whole deletes anything.
func (i *informer) relist(ctx context.Context) (err error) {
	i.source, err = i.open(ctx)
	if err != nil {
		return err
	}
	listed := make(map[types.NamespacedName]bool, len(i.known))
	var version string
	if i.source != nil {
		version, err = i.pages(ctx, listed)
	}
	if i.dispensable && apierrors.IsForbidden(err) {
		i.source = nil
		err = nil
	}
	if err != nil {
		return err
	}
	for key := range i.known {
		if !listed[key] {
			i.drop(key)
		}
	}
	i.version = version
	_ = i.setTrouble(nil)
	return nil
}

func (i *informer) pages(ctx context.Context, listed map[types.NamespacedName]bool) (version string, err error) {
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		bounded, cancel := context.WithTimeout(ctx, pageTimeout)
		page, err := i.source.ListWithContext(bounded, options)
		cancel()
		if err != nil {
			return "", err
		}
		// Each item is copied out, or one that is kept would keep its whole page.
		if err := meta.EachListItemWithAlloc(page, func(object runtime.Object) error {
			listed[i.put(object)] = true
			return nil
		}); err != nil {
			return "", err
		}
		list := page.(metav1.ListInterface)
		options.Continue = list.GetContinue()
		if options.Continue == "" {
			return list.GetResourceVersion(), nil
		}
	}
}

// follow hands on changes until the watch ends.
func (i *informer) follow(ctx context.Context) error {
	duration := watchTime + rand.N(watchTime)
	ctx, cancel := context.WithTimeout(ctx, duration+pageTimeout)
	defer cancel()
	changes, err := i.source.WatchWithContext(ctx, metav1.ListOptions{
		ResourceVersion: i.version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(duration.Seconds())),
	})
	if err != nil {
		return i.broken(err)
	}
	defer changes.Stop()
	began := time.Now()
	from := i.version
	for change := range changes.ResultChan() {
		if change.Type == watch.Error {
			return i.broken(apierrors.FromObject(change.Object))
		}
		object := change.Object.(metav1.Object)
		switch change.Type {
		case watch.Added, watch.Modified:
			i.put(change.Object)
		case watch.Deleted:
			i.drop(keyOf(object))
		}
		i.version = object.GetResourceVersion()
	}
	// client-go reports some failures to connect as a watch that ends at once.
	if i.version == from && time.Since(began) < time.Second {
		return i.broken(errors.New("the watch ended at once"))
	}
	return nil
}

// broken calls for a new list. A watch that was taken up again could not tell when it had caught up.
func (i *informer) broken(err error) error {
	i.version = ""
	return err
}

func (i *informer) put(object runtime.Object) types.NamespacedName {
	identity := object.(metav1.Object)
	key := keyOf(identity)
	version := identity.GetResourceVersion()
	if i.known[key] != version {
		i.known[key] = version
		i.set(key, object)
	}
	return key
}

func (i *informer) drop(key types.NamespacedName) {
	delete(i.known, key)
	i.set(key, nil)
}
