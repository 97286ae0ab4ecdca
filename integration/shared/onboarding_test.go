package shared

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

var onboardingReasons = []string{"NamespaceSeen", "ComponentsBound", "AccountsEnsured", "Provisioned", "TriggerSetRegistered", "Ready"}

func TestOnboardingLabelFirst(t *testing.T) {
	lab.Parallel(t)
	ns := lab.NewNamespace(t)
	ns.Label()
	lab.Run(t, "kubectl", "wait", "--for=condition=FissionReady", "--timeout=2m", "namespace/"+ns.Name)

	description := lab.Run(t, "kubectl", "describe", "namespace", ns.Name)
	for _, kind := range []string{lab.Provisioned, lab.Routed, lab.Ready} {
		assert.Regexp(t, kind+` +True`, description)
	}
	for _, reason := range onboardingReasons {
		assert.Equal(t, corev1.EventTypeNormal, ns.WaitEvent(reason, "").Type)
	}
	events := lab.Run(t, "kubectl", "events", "-n", ns.Name, "--for", "namespace/"+ns.Name)
	var log []string
	for _, component := range []string{"executor", "router"} {
		log = slices.AppendSeq(log, strings.Lines(lab.Log(t, lab.ComponentPod(t, component), lab.Sidecar)))
	}
	for _, reason := range onboardingReasons {
		assert.Contains(t, events, " "+reason+" ")
		assert.True(t, slices.ContainsFunc(log, func(line string) bool {
			return strings.Contains(line, `"`+ns.Name+`"`) && strings.Contains(line, `"`+reason+`"`)
		}), "no log line for %s", reason)
	}

	for _, executor := range []fv1.ExecutorType{fv1.ExecutorTypePoolmgr, fv1.ExecutorTypeNewdeploy, fv1.ExecutorTypeContainer} {
		ns.Serve(lab.Function{Executor: executor, Code: "hello from " + string(executor)})
	}
}

func TestOnboardingObjectsFirst(t *testing.T) {
	lab.Parallel(t)
	ns := lab.NewNamespace(t)
	endpoint := ns.Deploy(lab.Function{})
	lab.Consistently(t, time.Second, "before the label", func() error { return lab.Answers(endpoint.Path, http.StatusNotFound, "") })

	ns.Label()
	ns.WaitReady()
	lab.WaitServed(t, endpoint.Path, endpoint.Code)
}

func TestOnboardingCreatedWithTheLabel(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	endpoint := ns.Serve(lab.Function{})

	triggers := lab.Fission.CoreV1().HTTPTriggers(ns.Name)
	trigger, err := triggers.Get(t.Context(), endpoint.Name, metav1.GetOptions{})
	require.NoError(t, err)
	moved := endpoint.Path + "-moved"
	trigger.Spec.RelativeURL = moved
	_, err = triggers.Update(t.Context(), trigger, metav1.UpdateOptions{})
	require.NoError(t, err)
	lab.WaitServed(t, moved, endpoint.Code)
	assert.Equal(t, http.StatusNotFound, lab.Get(t, endpoint.Path).Status)

	require.NoError(t, triggers.Delete(t.Context(), endpoint.Name, metav1.DeleteOptions{}))
	lab.WaitStatus(t, moved, http.StatusNotFound)
}
