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

// selection is a ListerWatcher whose lists a Mirror can read item by item.
type selection struct {
	*cache.ListWatch
	resource string
	request  func(metav1.ListOptions) *rest.Request
}

// Select lists and watches a resource by label and field selectors, either of which may be empty.
func Select(client cache.Getter, resource, namespace, labelSelector, fieldSelector string) cache.ListerWatcher {
	narrow := func(options *metav1.ListOptions) {
		options.LabelSelector, options.FieldSelector = labelSelector, fieldSelector
	}
	return selection{
		ListWatch: Persistent(resource, cache.NewFilteredListWatchFromClient(client, resource, namespace, narrow)),
		resource:  resource,
		request: func(options metav1.ListOptions) *rest.Request {
			narrow(&options)
			return client.Get().Namespace(namespace).Resource(resource).VersionedParams(&options, metav1.ParameterCodec)
		},
	}
}

// trimming makes a selection trim each object of a list before it reads the next.
func trimming[T Object](s selection, example T, trim func(T)) cache.ListerWatcher {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return retry(ctx, s.resource, func() (runtime.Object, error) { return listTrimmed(ctx, s.request(options), example, trim) })
		},
		WatchFuncWithContext: s.WatchFuncWithContext,
	}
}

// Persistent retries lists and watches while the API server is down or a permission is missing. An informer's
// own backoff can last up to a minute after the problem is fixed.
func Persistent(resource string, source *cache.ListWatch) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return retry(ctx, resource, func() (runtime.Object, error) { return source.ListWithContext(ctx, options) })
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			if options.SendInitialEvents != nil {
				// Not every server streams lists. On any error the informer falls back to a plain one.
				return source.WatchWithContext(ctx, options)
			}
			return retry(ctx, resource, func() (watch.Interface, error) { return source.WatchWithContext(ctx, options) })
		},
	}
}

func retry[T any](ctx context.Context, resource string, call func() (T, error)) (T, error) {
	delays := backoff.NewExponentialBackOff(backoff.WithMaxInterval(3*time.Second), backoff.WithMaxElapsedTime(0))
	var lastLogged time.Time
	return backoff.RetryNotifyWithData(func() (T, error) {
		result, err := call()
		if err != nil && !isRetryable(err) {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithContext(delays, ctx), func(err error, _ time.Duration) {
		if time.Since(lastLogged) > time.Minute {
			lastLogged = time.Now()
			slog.Warn("cannot watch, and will keep trying", "resource", resource, "error", err)
		}
	})
}

// isRetryable reports whether the same request may succeed later. One with a stale resourceVersion never will.
func isRetryable(err error) bool {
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
