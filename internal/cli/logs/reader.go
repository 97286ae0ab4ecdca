package logs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

// reader merges one tenant's lines from all sources.
type reader struct {
	options
	client           kubernetes.Interface
	fissionNamespace string
	out, notices     io.Writer
	// interval is how often a follower looks for new pods and reopens logs that have ended.
	interval time.Duration
}

func (r *reader) run(ctx context.Context) error {
	sources, err := r.findSources(ctx)
	if err != nil {
		return err
	}
	if len(sources) == 0 && !r.follow {
		return fmt.Errorf("no pod in %s has started a sidecar or the injector: run nswatcher check", r.fissionNamespace)
	}
	lines, readErr := r.history(ctx, sources)
	if err := r.print(lines); err != nil {
		return err
	}
	switch {
	case ctx.Err() != nil && r.follow:
		return nil
	case apierrors.IsForbidden(readErr), readErr != nil && !r.follow:
		return readErr
	case r.follow:
		if len(lines) == 0 && r.isAbsent(ctx) {
			r.notice("Namespace " + r.tenant + " does not exist. Waiting for lines about it.")
		}
		return r.followAll(ctx, sources)
	case len(lines) > 0 || r.tail == 0:
		return nil
	case r.isAbsent(ctx):
		return fmt.Errorf("namespace %q does not exist, and no line is about it", r.tenant)
	case r.functions:
		r.notice("Namespace " + r.tenant + " has no such lines. A pod's lines are lost when the pod is deleted, and Events expire.")
		return nil
	default:
		r.notice("No line is about namespace " + r.tenant + ". Only managed namespaces have log lines, and a pod's lines are lost when the pod is deleted.")
		return nil
	}
}

// history reads what has been logged so far. One pod's failure does not hide the others' lines.
func (r *reader) history(ctx context.Context, sources map[types.UID]*source) ([]line, error) {
	ordered := slices.SortedFunc(maps.Values(sources), func(a, b *source) int { return strings.Compare(a.origin, b.origin) })
	lines, errs := make([][]line, len(ordered)), make([]error, len(ordered))
	var reading sync.WaitGroup
	for i, s := range ordered {
		reading.Go(func() {
			errs[i] = r.read(ctx, s, false, func(l line) {
				if lines[i] = append(lines[i], l); r.tail >= 0 && len(lines[i])/2 > r.tail {
					lines[i] = latest(lines[i], r.tail)
				}
			})
		})
	}
	reading.Wait()
	if i := slices.IndexFunc(errs, apierrors.IsForbidden); i >= 0 {
		errs = errs[i : i+1] // The other pods would report the same error.
	}
	return latest(slices.Concat(lines...), r.tail), errors.Join(errs...)
}

func (r *reader) isAbsent(ctx context.Context) bool {
	_, err := r.client.CoreV1().Namespaces().Get(ctx, r.tenant, metav1.GetOptions{})
	return apierrors.IsNotFound(err)
}

func (r *reader) print(lines []line) error {
	for _, l := range lines {
		if _, err := io.WriteString(r.out, r.format(l)); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) notice(text string) { _, _ = fmt.Fprintln(r.notices, text) }
