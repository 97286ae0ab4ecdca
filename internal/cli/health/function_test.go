package health

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"nswatcher/internal/fission"
)

// objects maps a resource to its objects in YAML. A nil entry is forbidden.
type objects map[string][]string

func (o objects) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	texts, isSet := o[path.Base(r.URL.Path)]
	if isSet && texts == nil {
		http.Error(w, "forbidden", http.StatusForbidden)
		return
	}
	document := "items: [" + strings.Join(texts, ", ") + "]"
	if strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadataList") {
		document += "\napiVersion: meta.k8s.io/v1\nkind: PartialObjectMetadataList"
	}
	list, err := yaml.YAMLToJSON([]byte(document))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(list)
}

// diagnose reads the Function f, which by default is pooled, and has its Environment e and its Package.
func diagnose(t *testing.T, namespace string, changes objects) Function {
	t.Helper()
	all := objects{"functions": {function("poolmgr", "")}, "environments": {environment("poolsize: 1")}, "packages": {build("succeeded")}}
	maps.Copy(all, changes)
	server := httptest.NewServer(all)
	defer server.Close()
	config := &rest.Config{Host: server.URL, QPS: -1}
	snapshot, err := ReadSpecs(t.Context(), Clients{config, kubernetes.NewForConfigOrDie(config), metadata.NewForConfigOrDie(config)}, namespace)
	require.NoError(t, err)
	require.NoError(t, snapshot.ReadStates(t.Context()))
	functions := snapshot.Functions("a", fission.OwnPools)
	require.Len(t, functions, 1)
	return functions[0]
}

func function(executor, more string) string {
	return fmt.Sprintf(`{metadata: {namespace: a, name: f, uid: f}, spec: {InvokeStrategy: {ExecutionStrategy: {ExecutorType: %s}},
		environment: {namespace: a, name: e}, package: {packageref: {namespace: a, name: p}}, %s}}`, executor, more)
}

func environment(more string) string {
	return "{metadata: {namespace: a, name: e, uid: e}, spec: {version: 3, " + more + "}}"
}

func build(status string) string {
	return "{metadata: {namespace: a, name: p}, status: {buildstatus: " + status + "}}"
}

func at(second int) string {
	return strconv.Quote(time.Date(2026, 1, 2, 3, 4, second, 0, time.UTC).Format(time.RFC3339))
}

// event is about the Function f or the Environment e.
func event(about, reason string, second, version int) string {
	kind := "Warning"
	if reason == "FailureCleared" {
		kind = "Normal"
	}
	return fmt.Sprintf(`{metadata: {namespace: a, resourceVersion: "%d"}, involvedObject: {uid: %s}, type: %s, reason: %s, lastTimestamp: %s}`, version, about, kind, reason, at(second))
}

const (
	ofPool      = "executorType: poolmgr, environmentUid: e"
	specialized = ofPool + ", functionUid: f"
	ofFunction  = "executorType: newdeploy, environmentUid: e, functionUid: f"

	latest  = "nswatcher.fission.io/inputs: latest"
	ready   = `conditions: [{type: Ready, status: "True"}]`
	noImage = "containerStatuses: [{state: {waiting: {reason: ImagePullBackOff}}}]"
	refused = `conditions: [{type: ReplicaFailure, status: "True", message: exceeded quota}]`
)

func pod(labels, annotations, status string) string {
	return fmt.Sprintf("{metadata: {namespace: a, name: pod, labels: {%s}, annotations: {executorInstanceId: nswatcher, %s}}, status: {%s}}", labels, annotations, status)
}

// deployment was last written at second 10.
func deployment(labels string, replicas int, status string) string {
	return fmt.Sprintf("{metadata: {namespace: a, labels: {%s}, managedFields: [{time: %s}]}, spec: {replicas: %d, template: {metadata: {annotations: {%s}}}}, status: {%s}}",
		labels, at(10), replicas, latest, status)
}

func crashed(container string, restarts int) string {
	return fmt.Sprintf("containerStatuses: [{name: %s, restartCount: %d, state: {terminated: {exitCode: 1}}}]", container, restarts)
}

func TestTheStateOfAFunction(t *testing.T) {
	warm, pool, builds := pod(specialized, latest, ready), deployment(ofPool, 1, ""), environment("poolsize: 1, builder: {image: b}")
	deployed, service := []string{function("newdeploy", "")}, []string{"{metadata: {namespace: a, labels: {" + ofFunction + "}}}"}
	withSecret, notLoaded := []string{function("poolmgr", "secrets: [{namespace: a, name: key}]")}, event("f", "FunctionNotLoaded", 5, 5)

	for name, c := range map[string]struct {
		objects
		want string
	}{
		"never called":        {nil, "Idle 0/0"},
		"warm":                {objects{"pods": {warm, pod(ofPool, latest, ready)}}, "Running 1/1"},
		"loading":             {objects{"pods": {pod(specialized, "", ready)}}, "Starting 0/1"},
		"an idle pool":        {objects{"deployments": {deployment(ofPool, 0, refused)}}, "Idle 0/0"},
		"a neighbour's label": {objects{"pods": {strings.Replace(warm, "namespace: a", "namespace: b", 1)}}, "Idle 0/0"},

		"no Environment":    {objects{"environments": {}}, "Failing 0/0 NotServed stopped"},
		"a bad Environment": {objects{"environments": {environment("poolsize: many")}}, "Failing 0/0 InvalidSpec stopped"},
		"no pool":           {objects{"environments": {environment("poolsize: 0")}}, "Failing 0/0 InvalidSpec stopped"},

		"a failed build":           {objects{"packages": {build("failed")}}, "Failing 0/0 PackageNotBuilt stopped"},
		"a failed build when warm": {objects{"packages": {build("failed")}, "pods": {warm}}, "Failing 1/1 PackageNotBuilt stopped"},
		"a first build":            {objects{"packages": {build("pending")}, "environments": {builds}}, "Building 0/0 PackageNotBuilt stopped"},
		"a build when warm":        {objects{"packages": {build("running")}, "environments": {builds}, "pods": {warm}}, "Building 1/1 PackageNotBuilt"},
		"no builder":               {objects{"packages": {build("pending")}}, "Failing 0/0 PackageNotBuilt stopped"},
		"built since":              {objects{"events": {event("f", "PackageNotBuilt", 5, 5)}}, "Idle 0/0 PackageNotBuilt"},

		"no Secret":           {objects{"functions": withSecret}, "Failing 0/0 InputMissing stopped"},
		"no ConfigMap":        {objects{"functions": {function("poolmgr", "configmaps: [{namespace: a, name: c}]")}}, "Failing 0/0 InputMissing stopped"},
		"a Secret since":      {objects{"functions": withSecret, "secrets": {"{metadata: {namespace: a, name: key}}"}, "events": {event("f", "InputMissing", 5, 5)}}, "Idle 0/0 InputMissing"},
		"a viewer":            {objects{"functions": withSecret, "secrets": nil}, "Idle 0/0"},
		"a viewer, no Secret": {objects{"functions": withSecret, "secrets": nil, "events": {event("f", "InputMissing", 5, 5)}}, "Failing 0/0 InputMissing stopped"},

		"code that does not load":     {objects{"events": {notLoaded}}, "Failing 0/0 FunctionNotLoaded stopped"},
		"and is tried again":          {objects{"events": {notLoaded}, "pods": {pod(specialized, "", ready)}}, "Failing 0/1 FunctionNotLoaded stopped"},
		"and has loaded since":        {objects{"events": {notLoaded}, "pods": {warm}}, "Running 1/1 FunctionNotLoaded"},
		"and is cleared that second":  {objects{"events": {notLoaded, event("f", "FailureCleared", 5, 6)}}, "Idle 0/0 FunctionNotLoaded"},
		"and fails again that second": {objects{"events": {event("f", "FailureCleared", 5, 4), notLoaded}}, "Failing 0/0 FunctionNotLoaded stopped"},
		"an earlier Function's":       {objects{"events": {event("old", "FunctionNotLoaded", 5, 5)}}, "Idle 0/0"},
		"a single crash":              {objects{"events": {event("f", "RuntimeExited", 5, 5)}}, "Idle 0/0 RuntimeExited"},

		"a quota":                   {objects{"deployments": {deployment(ofPool, 1, refused)}}, "Failing 0/0 PodsRefused stopped"},
		"a quota when warm":         {objects{"deployments": {deployment(ofPool, 1, refused)}, "pods": {warm}}, "Running 1/1"},
		"a quota with a spare pod":  {objects{"deployments": {deployment(ofPool, 2, refused)}, "pods": {pod(ofPool, latest, ready)}}, "Idle 0/0"},
		"a quota that was raised":   {objects{"deployments": {pool}, "events": {event("f", "PodsRefused", 5, 5)}}, "Idle 0/0 PodsRefused"},
		"a refused change of pool":  {objects{"deployments": {pool}, "events": {event("f", "InvalidSpec", 15, 5)}}, "Failing 0/0 InvalidSpec stopped"},
		"a refused pool":            {objects{"events": {event("e", "InvalidSpec", 5, 5)}}, "Failing 0/0 InvalidSpec stopped"},
		"a pool that exists since":  {objects{"deployments": {pool}, "events": {event("e", "InvalidSpec", 5, 5)}}, "Idle 0/0"},
		"a new image that is wrong": {objects{"deployments": {pool}, "pods": {pod(ofPool, "", ready), pod(ofPool, latest, noImage)}}, "Failing 0/0 ImageNotPulled stopped"},
		"an old one that was":       {objects{"deployments": {pool}, "pods": {pod(ofPool, "", noImage), pod(ofPool, latest, "")}}, "Idle 0/0"},
		"a runtime that exits":      {objects{"deployments": {pool}, "pods": {pod(ofPool, latest, crashed("e", 2))}}, "Failing 0/0 RuntimeExited stopped"},
		"no node":                   {objects{"deployments": {pool}, "pods": {pod(ofPool, latest, "conditions: [{type: PodScheduled, reason: Unschedulable}]")}}, "Failing 0/0 Unschedulable stopped"},

		"newdeploy, one restart": {objects{"functions": deployed, "deployments": {deployment(ofFunction, 1, "")}, "pods": {pod(ofFunction, latest, crashed("fetcher", 1))}}, "Starting 0/1"},
		"newdeploy, new code that does not load": {objects{
			"functions": deployed, "deployments": {deployment(ofFunction, 1, "")}, "pods": {pod(ofFunction, "", ready), pod(ofFunction, latest, crashed("fetcher", 2))},
		}, "Failing 1/2 FunctionNotLoaded stopped"},
		"newdeploy, given up": {objects{"functions": deployed, "deployments": {deployment(ofFunction, 0, "")}, "events": {event("f", "ImageNotPulled", 5, 5)}}, "Failing 0/0 ImageNotPulled stopped"},
		"newdeploy, its Service's name is taken": {objects{
			"functions": deployed, "deployments": {deployment(ofFunction, 0, "")}, "events": {event("f", "ObjectConflict", 5, 5)},
		}, "Failing 0/0 ObjectConflict stopped"},
		"newdeploy, the name is free since": {objects{
			"functions": deployed, "deployments": {deployment(ofFunction, 0, "")}, "services": service, "events": {event("f", "ObjectConflict", 5, 5)},
		}, "Idle 0/0 ObjectConflict"},
	} {
		for _, namespace := range []string{"a", ""} {
			f := diagnose(t, namespace, c.objects)
			got := fmt.Sprintf("%s %d/%d", f.State, f.ReadyPods, f.Pods)
			if f.LastFailure != nil {
				got += " " + f.LastFailure.Reason
			}
			if f.IsStopped() {
				got += " stopped"
			}
			assert.Equal(t, c.want, got, name)
		}
	}
}

func TestTheJSONOfAFunction(t *testing.T) {
	text, err := json.Marshal(diagnose(t, "a", objects{"events": {event("f", "FetchFailed", 5, 5)}}))
	require.NoError(t, err)

	assert.JSONEq(t, `{"name": "f", "state": "Failing", "pods": 0, "readyPods": 0, "lastFailure": {"reason": "FetchFailed", "message": "", "time": `+at(5)+`}}`, string(text))
}
