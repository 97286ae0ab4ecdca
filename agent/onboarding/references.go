package onboarding

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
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
	byWarning  map[report.Warning]fault
}

type fault struct {
	since time.Time
	// due stays true once it is set, so that later changes in the namespace do not repeat the Warning.
	due bool
}

func (r *role) watchReferences() {
	functions, environments := r.Executor.Functions, r.Executor.Environments
	r.references = &references{functionsIn: functions.In, faults: map[string]*faults{}, inventory: fission.Inventory{
		HasPackage: r.Executor.Packages.Has,
		HasEnvironment: func(reference fission.Reference) bool {
			_, found := environments.Get(reference.Namespace, reference.Name)
			return found
		},
	}}
	functions.OnNamespaceChange(r.references.noteChange)
	environments.OnNamespaceChange(r.references.noteChange)
	r.Executor.Packages.OnNamespaceChange(r.references.noteChange)
	r.Tasks.Go(func(ctx context.Context) error {
		if mirror.AwaitSync(ctx, functions, environments, r.Executor.Packages) {
			r.references.synced.Store(true)
			r.Namespaces.Resync()
		}
		return nil
	})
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
func (r *references) review(namespace string, pools fission.Pools) (due []report.Warning, waiting bool) {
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
	current := make(map[report.Warning]fault, len(found))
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
func (r *references) find(namespace string, pools fission.Pools) []report.Warning {
	var found []report.Warning
	for _, function := range r.functionsIn(namespace) {
		if why := fission.WhyCannotRun(function, r.inventory, pools); why != "" && function.DeletionTimestamp == nil {
			found = append(found, report.Warning{About: *fission.Functions.Reference(function), Reason: reasons.NotServed, Message: why})
		}
	}
	slices.SortFunc(found, func(a, b report.Warning) int { return cmp.Compare(a.About.Name, b.About.Name) })
	return found[:min(len(found), maxFunctionWarnings)]
}
