package mirror

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// PreferProtobuf makes watches of Kubernetes's own kinds several times cheaper for both ends.
func PreferProtobuf(config *rest.Config) {
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
}

// Select lists and watches a resource by label and field selectors, either of which may be empty.
func Select(client cache.Getter, resource, namespace, labelSelector, fieldSelector string) cache.ListerWatcher {
	return Persistent(resource, cache.NewFilteredListWatchFromClient(client, resource, namespace, func(options *metav1.ListOptions) {
		options.LabelSelector, options.FieldSelector = labelSelector, fieldSelector
	}))
}

// Persistent waits out an absent API server or a missing right, because an informer left to do
// that by itself backs off for up to a minute after the fault is gone.
func Persistent(resource string, source *cache.ListWatch) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return persist(ctx, resource, func() (runtime.Object, error) { return source.ListWithContext(ctx, options) })
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			if options.SendInitialEvents != nil {
				// Not every server streams lists. On any error the informer falls back to a plain one.
				return source.WatchWithContext(ctx, options)
			}
			return persist(ctx, resource, func() (watch.Interface, error) { return source.WatchWithContext(ctx, options) })
		},
	}
}

func persist[T any](ctx context.Context, resource string, call func() (T, error)) (T, error) {
	pace := backoff.NewExponentialBackOff(backoff.WithMaxInterval(3*time.Second), backoff.WithMaxElapsedTime(0))
	var lastLogged time.Time
	return backoff.RetryNotifyWithData(func() (T, error) {
		result, err := call()
		if err != nil && !passes(err) {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithContext(pace, ctx), func(err error, _ time.Duration) {
		if time.Since(lastLogged) > time.Minute {
			lastLogged = time.Now()
			slog.Warn("cannot watch, and will keep trying", "resource", resource, "error", err)
		}
	})
}

// passes reports whether the same request may succeed later. A stale resource version never will.
func passes(err error) bool {
	refusal, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return true
	}
	switch refusal.Status().Code {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return true
	default:
		return false
	}
}
