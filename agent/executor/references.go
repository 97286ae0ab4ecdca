package executor

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"

	"nswatcher/agent/worker/demand"
	"nswatcher/internal/fission"
	"nswatcher/internal/injector/unserved"
	"nswatcher/internal/mirror"
)

const (
	// Objects that are applied or deleted together come in any order. So a Function gets its Warning only once the
	// namespace's Functions, Environments and Packages have not changed for quietPeriod, or after longestWait.
	quietPeriod    = 10 * time.Second
	longestWait    = 2 * time.Minute
	reviewInterval = 2 * time.Second
	// maxFunctionWarnings keeps one deleted Environment from crowding out the Events of other namespaces.
	maxFunctionWarnings = 100
)

// references finds the Functions that cannot run because their Environment or Package is missing.
type references struct {
	functionsIn func(namespace string) []*fission.Function
	inventory   fission.Inventory
	// synced is false until all three kinds are listed. Until then, nothing is reported as missing.
	synced atomic.Bool

	mu sync.Mutex
	// faults has only the namespaces with such Functions.
	faults map[string]*faults
}

type faults struct {
	lastChange time.Time
	byWarning  map[unserved.Warning]fault
}

type fault struct {
	since time.Time
	// due stays true once it is set, so that later changes in the namespace do not repeat the Warning.
	due bool
}

func (r *role) watchReferences() error {
	if r.Serving == fission.NotServed {
		return nil
	}
	if r.Serving != fission.ByShards {
		if err := r.watchWithoutShards(); err != nil {
			return err
		}
	}
	r.references = &references{functionsIn: r.functions.In, faults: map[string]*faults{}, inventory: fission.Inventory{
		HasPackage: r.packages.Has,
		HasEnvironment: func(reference fission.Reference) bool {
			_, found := r.environments.Get(reference.Namespace, reference.Name)
			return found
		},
	}}
	r.functions.OnNamespaceChange(r.references.noteChange)
	r.environments.OnNamespaceChange(r.references.noteChange)
	r.packages.OnNamespaceChange(r.references.noteChange)
	r.Go(func(ctx context.Context) error {
		if cache.WaitForCacheSync(ctx.Done(), r.functions.HasSynced, r.environments.HasSynced, r.packages.HasSynced) {
			r.references.synced.Store(true)
			r.ReconcileAll()
		}
		return nil
	})
	return nil
}

// watchWithoutShards starts the watches that exist anyway when there are shards. Onboarding does not wait for them.
func (r *role) watchWithoutShards() (err error) {
	if r.functions, err = fission.Functions.Mirror(r.Config); err != nil {
		return err
	}
	if r.environments, err = fission.Environments.Mirror(r.Config); err != nil {
		return err
	}
	if r.packages, err = demand.WatchPackages(r.Config); err != nil {
		return err
	}
	r.functions.OnNamespaceChange(r.Queue.Add)
	r.environments.OnNamespaceChange(r.Queue.Add)
	r.packages.OnNamespaceChange(r.Queue.Add)
	for _, source := range []mirror.Source{r.functions, r.environments, r.packages} {
		r.watchInBackground(source)
	}
	return nil
}

func (r *references) noteChange(namespace string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.faults[namespace]; known != nil {
		known.lastChange = time.Now()
	}
}

func (r *references) forget(namespace string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.faults, namespace)
}

// review returns the Warnings that are due. waiting is true if more may become due, so the caller must call again.
func (r *references) review(namespace string, pools fission.Pools) (due []unserved.Warning, waiting bool) {
	if !r.synced.Load() {
		return nil, false
	}
	found := r.find(namespace, pools)
	if len(found) == 0 {
		r.forget(namespace)
		return nil, false
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	known := cmp.Or(r.faults[namespace], &faults{})
	current := make(map[unserved.Warning]fault, len(found))
	for _, warning := range found {
		f, isKnown := known.byWarning[warning]
		if !isKnown {
			f.since = now
		}
		age := now.Sub(f.since)
		f.due = f.due || age >= longestWait || min(age, now.Sub(known.lastChange)) >= quietPeriod
		if current[warning] = f; f.due {
			due = append(due, warning)
		}
	}
	known.byWarning, r.faults[namespace] = current, known
	return due, len(due) < len(found)
}

// find sorts by name before it applies the limit, so that each review picks the same Functions.
func (r *references) find(namespace string, pools fission.Pools) []unserved.Warning {
	var found []unserved.Warning
	for _, function := range r.functionsIn(namespace) {
		if why := fission.WhyCannotRun(function, r.inventory, pools); why != "" && function.DeletionTimestamp == nil {
			found = append(found, unserved.Warning{About: *fission.Functions.Reference(function), Message: why})
		}
	}
	slices.SortFunc(found, func(a, b unserved.Warning) int { return cmp.Compare(a.About.Name, b.About.Name) })
	return found[:min(len(found), maxFunctionWarnings)]
}
