package kube

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// slowList is how long a list may take before the server may have forgotten the changes since it began.
	slowList = time.Minute
	// longestList bounds the watch that runs beside a slow list.
	longestList = time.Hour
)

// pagesBesideWatch is pages for a list that outlasts the server's history, and so would never finish, or
// end in a version from which no watch can start.
//
// A watch runs from before the first page. It tells of every change, so it does no harm that the pages
// are of different moments: they only fill in the objects of which it has said nothing.
func (i *informer) pagesBesideWatch(ctx context.Context, listed map[types.NamespacedName]bool) (version string, err error) {
	var pager sync.WaitGroup
	defer pager.Wait()
	ctx, cancel := context.WithTimeout(ctx, longestList)
	defer cancel()
	head, err := i.page(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return "", err
	}
	version = head.(metav1.ListInterface).GetResourceVersion()
	changes, err := i.watch(ctx, version, longestList)
	if err != nil {
		return "", err
	}
	defer changes.Stop()

	pages := make(chan runtime.Object)
	done := make(chan error, 1)
	pager.Go(func() { done <- i.sendPages(ctx, pages) })
	for {
		select {
		case change, open := <-changes.ResultChan():
			if !open {
				return "", errors.New("the watch ended before the list")
			}
			object, err := i.apply(change)
			if err != nil {
				return "", err
			}
			version = object.GetResourceVersion()
			if change.Type != watch.Bookmark {
				listed[keyOf(object)] = true
			}
		case page := <-pages:
			if err := i.putUnlisted(page, listed); err != nil {
				return "", err
			}
		case err := <-done:
			return version, err
		}
	}
}

// sendPages carries on after a token has expired, with the one that the server offers for its latest state.
func (i *informer) sendPages(ctx context.Context, pages chan<- runtime.Object) error {
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := i.page(ctx, options)
		if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) && refusal.ErrStatus.Continue != "" {
			options.Continue = refusal.ErrStatus.Continue
			page, err = i.page(ctx, options)
		}
		if err != nil {
			return err
		}
		options.Continue = page.(metav1.ListInterface).GetContinue()
		select {
		case pages <- page:
		case <-ctx.Done():
			return ctx.Err()
		}
		if options.Continue == "" {
			return nil
		}
	}
}
