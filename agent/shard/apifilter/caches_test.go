package apifilter

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func clientThrough(t *testing.T, apiServer http.HandlerFunc, rule Rule) kubernetes.Interface {
	t.Helper()
	_, server, _ := opened(t.Context(), t, apiServer, rule)
	return kubernetes.NewForConfigOrDie(&rest.Config{Host: server, QPS: -1})
}

func TestAReducedObjectKeepsItsIdentityAndTheWatchItsOtherEvents(t *testing.T) {
	const (
		podKind = `"apiVersion":"v1","kind":"Pod"`
		pod     = `{` + podKind + `,"metadata":{"namespace":"a","name":"s","uid":"u","resourceVersion":"7","annotations":{"large":"text"}}}`
	)
	pods := clientThrough(t, func(w http.ResponseWriter, r *http.Request) {
		if !isWatch(r) {
			fmt.Fprintf(w, `{"metadata":{"resourceVersion":"8","continue":"more"},"items":[%s,%s]}`, pod, pod)
			return
		}
		fmt.Fprintf(w, `{"type":"MODIFIED","object":%s}`, pod)
		fmt.Fprintf(w, `{"type":"BOOKMARK","object":{%s,"metadata":{"resourceVersion":"9","annotations":{"k8s.io/initial-events-end":"true"}}}}`, podKind)
		fmt.Fprint(w, `{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","code":410}}`)
	}, TrimBuilderCaches("a")).CoreV1().Pods("a")
	identity := metav1.ObjectMeta{Namespace: "a", Name: "s", UID: "u", ResourceVersion: "7"}

	list, err := pods.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Equal(t, metav1.ListMeta{ResourceVersion: "8", Continue: "more"}, list.ListMeta)
	require.Len(t, list.Items, 3, "with the placeholder")
	assert.Equal(t, identity, list.Items[1].ObjectMeta)

	watcher, err := pods.Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	var events []watch.Event
	for event := range watcher.ResultChan() {
		events = append(events, event)
	}
	assert.Equal(t, []watch.Event{
		{Type: watch.Modified, Object: &corev1.Pod{ObjectMeta: identity}},
		{Type: watch.Bookmark, Object: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "9", Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}}},
		{Type: watch.Error, Object: &metav1.Status{Code: http.StatusGone}},
	}, events)
}

func TestAListThatBreaksOffIsNotTakenForAShortOne(t *testing.T) {
	client := clientThrough(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"metadata":{},"items":[{"metadata":{"name":"s"}}`)
	}, TrimBuilderCaches("a"))
	_, err := client.CoreV1().Pods("a").List(t.Context(), metav1.ListOptions{})
	assert.Error(t, err)
}

func TestABuilderManagerGetsOnlyThePackagesThatAwaitIt(t *testing.T) {
	statuses := []string{"", "pending", "running", "succeeded", "failed", "none"}
	var packages []string
	for _, status := range statuses {
		packages = append(packages, fmt.Sprintf(`{"metadata":{"name":"is-%s"},"spec":{"source":"code"},"status":{"buildstatus":%q}}`, status, status))
	}
	_, server, _ := opened(t.Context(), t, func(w http.ResponseWriter, r *http.Request) {
		if !isWatch(r) {
			fmt.Fprintf(w, `{"items":[%s],"metadata":{"resourceVersion":"8"}}`, strings.Join(packages, ","))
			return
		}
		for _, object := range packages {
			fmt.Fprintf(w, `{"type":"MODIFIED","object":%s}`, object)
		}
	}, TrimBuilderCaches("a"))
	url := server + "/apis/fission.io/v1/namespaces/a/packages"

	_, list := fetched(t, url)
	assert.JSONEq(t, `{"apiVersion":"fission.io/v1","kind":"PackageList","metadata":{"resourceVersion":"8"},"items":[`+packages[0]+","+packages[1]+`]}`, list)

	_, stream := fetched(t, url+"?watch=true")
	var seen []string
	for line := range strings.Lines(stream) {
		var event metav1.WatchEvent
		require.NoError(t, json.Unmarshal([]byte(line), &event))
		seen = append(seen, fmt.Sprint(event.Type, " ", strings.Contains(line, "code")))
	}
	assert.Equal(t, []string{"MODIFIED true", "MODIFIED true", "DELETED false", "DELETED false", "DELETED false", "DELETED false"}, seen)
}

func TestABuilderManagerGetsOnlyReadyBuilderPodsWhole(t *testing.T) {
	const builder, ready = `"labels":{"envName":"go"}`, `"conditions":[{"type":"Ready","status":"True"}]`
	client := clientThrough(t, func(w http.ResponseWriter, _ *http.Request) {
		const pod = `{"metadata":{%s},"spec":{"nodeName":"n"},"status":{%s}}`
		fmt.Fprintf(w, `{"items":[`+strings.Repeat(pod+",", 3)+pod+`]}`,
			builder, ready, "", ready, builder, "", builder+`,"deletionTimestamp":"2030-01-01T00:00:00Z"`, ready)
	}, TrimBuilderCaches("a"))
	pods, err := client.CoreV1().Pods("a").List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	var nodes []string
	for _, pod := range pods.Items {
		nodes = append(nodes, pod.Spec.NodeName)
	}
	assert.Equal(t, []string{"n", "", "", "", ""}, nodes)
}

func TestABuilderManagerGetsNoFunction(t *testing.T) {
	_, server, _ := opened(t.Context(), t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"items":[{"metadata":{"name":"fn"}}],"metadata":{}}`)
	}, TrimBuilderCaches("a"))
	_, list := fetched(t, server+"/apis/fission.io/v1/namespaces/a/functions")
	assert.JSONEq(t, `{"apiVersion":"fission.io/v1","kind":"FunctionList","metadata":{},"items":[]}`, list)
}

func TestABuilderManagerNeverSeesANamespaceWithoutPods(t *testing.T) {
	client := clientThrough(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"items":[]}`) }, TrimBuilderCaches("a"))
	pods, err := client.CoreV1().Pods("a").List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Len(t, pods.Items, 1)
}
