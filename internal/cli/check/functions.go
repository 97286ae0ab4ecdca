package check

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
)

const functionsCheck check = "functions"

// functions checks that each Function can run. It also works on a namespace that is not managed yet.
func (t tenant) functions(ctx context.Context) []finding {
	pools := t.pools(t.Name)
	if t.developer && condition.IsTrue(t.Namespace, condition.Routed) && !condition.RecordOf(t.Namespace).ServedByFission {
		pools = fission.OwnPools
	}
	faults, err := t.brokenFunctions(ctx, t.Name, pools)
	if err != nil {
		return []finding{functionsCheck.unknown("whether each Function has its Environment and its Package", err)}
	}
	var findings []finding
	for _, fault := range faults {
		findings = append(findings, functionsCheck.fail("%s", fault).withSymptom("calls to it hang, and then fail with HTTP 500"))
	}
	return orPass(findings, functionsCheck.pass("every Function has its Environment and its Package"))
}

// staticFunctions checks the static namespaces that the user did not name. It only warns, because they may never be migrated.
func (c *cluster) staticFunctions(ctx context.Context) []finding {
	if !c.pre || c.workloadsErr != nil {
		return nil
	}
	unnamed := slices.DeleteFunc(c.executorEnv().StaticNamespaces(), func(name string) bool { return slices.Contains(c.namedTenants(), name) })
	return slices.Concat(parallelMap(unnamed, func(name string) []finding {
		faults, err := c.brokenFunctions(ctx, name, c.pools(name))
		if err != nil {
			return []finding{functionsCheck.unknown("whether the Functions of static namespace "+name+" can be migrated", err).skippedIfForbidden()}
		}
		var findings []finding
		for _, fault := range faults {
			findings = append(findings, functionsCheck.warn("in static namespace %s, %s", name, fault))
		}
		return findings
	})...)
}

func (c *cluster) pools(namespace string) fission.Pools {
	serving := c.plannedServing()
	switch {
	case serving == fission.ByTenants || serving == fission.ProvisionOnly:
		return fission.SharedPools
	case c.developer || c.isStatic(namespace):
		return fission.OwnPoolsOnceMigrated
	default:
		return fission.OwnPools
	}
}

// brokenFunctions gives the cause and the fix for each Function that cannot run.
func (c *cluster) brokenFunctions(ctx context.Context, namespace string, pools fission.Pools) ([]string, error) {
	functions, err := fission.Functions.List(ctx, c.config, namespace)
	if apierrors.IsNotFound(err) {
		return nil, nil // Fission's CRDs are not installed yet.
	}
	errs := []error{err}
	failed := func(in string, err error) {
		// A developer may not read the other namespace that a Function refers to.
		if in == namespace || !apierrors.IsForbidden(err) {
			errs = append(errs, err)
		}
	}
	inventory := fission.Inventory{
		HasEnvironment: existenceOf(ctx, c, fission.Environments, failed),
		HasPackage:     existenceOf(ctx, c, fission.PackageNames, failed),
	}
	var faults []string
	for _, function := range functions {
		if why := fission.WhyCannotRun(function, inventory, pools); why != "" && function.DeletionTimestamp == nil {
			faults = append(faults, why)
		}
	}
	return faults, errors.Join(errs...)
}

// existenceOf returns a function that reports whether an object exists. It lists each namespace once. If a list fails, it
// calls failed and assumes that the object exists.
func existenceOf[Spec any](ctx context.Context, c *cluster, kind fission.Kind[Spec], failed func(namespace string, err error)) func(fission.Reference) bool {
	listed, exists := map[string]error{}, map[fission.Reference]bool{}
	return func(reference fission.Reference) bool {
		if _, done := listed[reference.Namespace]; !done {
			objects, err := kind.List(ctx, c.config, reference.Namespace)
			if listed[reference.Namespace] = err; err != nil {
				failed(reference.Namespace, err)
			}
			for _, object := range objects {
				exists[fission.Reference{Namespace: reference.Namespace, Name: object.Name}] = true
			}
		}
		return exists[reference] || listed[reference.Namespace] != nil
	}
}
