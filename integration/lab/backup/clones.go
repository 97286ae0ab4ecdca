package backup

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"nswatcher/integration/lab"
)

// IsUnmanaged fails if the namespace has a condition or its function is served.
func IsUnmanaged(ns *lab.Namespace, function lab.Endpoint) error {
	if conditions := ns.Get().Status.Conditions; len(conditions) > 0 {
		return fmt.Errorf("%s has the conditions %v", ns.Name, conditions)
	}
	return lab.Answers(function.Path, http.StatusNotFound, "")
}

// RequireCopiesAreIgnored clones a tenant into six unlabelled namespaces: three with each kind of marks, and two with its status.
func RequireCopiesAreIgnored(t *testing.T, tenant *lab.Namespace) (clones []*lab.Namespace) {
	t.Helper()
	audit := lab.StartAudit(t)
	var functions []lab.Endpoint
	for i := range 6 {
		clone, copied := lab.NewNamespace(t), Take(t, tenant)
		if i%2 == 0 {
			copied.WithoutUIDs()
		}
		copied.RestoreObjects(t, clone)
		if i < 2 {
			copied.RestoreStatus(t, clone)
			clone.WaitEvent("CopiedConditionsRemoved", "")
		}
		clones, functions = append(clones, clone), append(functions, clone.Deploy(lab.Function{}))
	}
	lab.Consistently(t, 2*time.Second, "no clone is managed", func() error {
		var faults []error
		for i, clone := range clones {
			faults = append(faults, IsUnmanaged(clone, functions[i]))
		}
		return errors.Join(faults...)
	})
	for _, clone := range clones {
		assert.Empty(t, clone.Events("Offboarding"))
		assert.Empty(t, lab.FissionProcesses(clone.Name))
		for _, write := range audit.Writes(clone.Name, lab.RBAC...) {
			assert.NotContains(t, write.User, "fission", "a write to a copy: %s", write)
		}
	}
	return clones
}
