package check

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/fake"
	metadatafake "k8s.io/client-go/metadata/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
	"nswatcher/internal/settings"
)

// world is a cluster as one user sees it.
type world struct {
	objects []runtime.Object
	// fission maps "NAMESPACE/RESOURCE/NAME" to a spec in YAML.
	fission map[string]string
	// only, if set, is the one namespace that the user may read.
	only string
}

func (w world) load(t *testing.T, o options) *cluster {
	t.Helper()
	client := fake.NewSimpleClientset(w.objects...)
	client.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		namespace := action.GetNamespace()
		if get, ok := action.(clienttesting.GetAction); ok && action.GetResource().Resource == "namespaces" {
			namespace = get.GetName()
		}
		return !w.mayRead(namespace), nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", assert.AnError)
	})
	routes := http.NewServeMux()
	routes.Handle("/apis/fission.io/v1/{resource}", w)
	routes.Handle("/apis/fission.io/v1/namespaces/{namespace}/{resource}", w)
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	client.PrependReactor("create", "pods", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, nil }) // A dry run stores nothing.
	o.planned, _ = plannedInjection("")
	c := &cluster{options: o, client: client, metadata: metadatafake.NewSimpleMetadataClient(metadatafake.NewTestScheme()), config: &rest.Config{Host: server.URL}, server: &version.Info{GitVersion: "v1.34.0"}}
	c.load(t.Context())
	return c
}

func (w world) mayRead(namespace string) bool { return w.only == "" || w.only == namespace }

// ServeHTTP lists Fission's objects.
func (w world) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	namespace := r.PathValue("namespace")
	if !w.mayRead(namespace) {
		http.Error(out, "forbidden", http.StatusForbidden)
		return
	}
	var list fission.List[json.RawMessage]
	for key, spec := range w.fission {
		if at := strings.Split(key, "/"); at[1] == r.PathValue("resource") && (namespace == "" || namespace == at[0]) {
			encoded, err := yaml.YAMLToJSON([]byte(spec))
			if err != nil {
				http.Error(out, err.Error(), http.StatusBadRequest)
				return
			}
			list.Items = append(list.Items, fission.Object[json.RawMessage]{ObjectMeta: metav1.ObjectMeta{Namespace: at[0], Name: at[2], UID: types.UID(at[2])}, Spec: encoded})
		}
	}
	_ = json.NewEncoder(out).Encode(list)
}

// installedWith is Fission 1.22 and the chart's ConfigMap, with a settings document.
func installedWith(document string, more ...runtime.Object) []runtime.Object {
	return append([]runtime.Object{
		&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "functions", Name: names.Product, Labels: map[string]string{"app.kubernetes.io/name": names.Product}},
			Data:       map[string]string{settings.ConfigMapKey: document, injection.ConfigMapKey: `{"settings": {"workers": 7}}`},
		},
		deployment(fission.Executor, "bundle:v1.22.0", "FISSION_RESOURCE_NAMESPACES=static"),
	}, more...)
}

const someSettings = `{"workers": 3}`

func managed(name string, conditions ...condition.Condition) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: settings.Default().Labels()}, Status: corev1.NamespaceStatus{Conditions: conditions}}
}

// reported runs all checks, and gives "status: message" for each finding of one.
func reported(t *testing.T, c *cluster, id check) []string {
	t.Helper()
	var lines []string
	for _, f := range c.report(t.Context()).findings() {
		if f.Check == string(id) {
			lines = append(lines, fmt.Sprintf("%s: %s", f.Status, f.Message))
		}
	}
	return lines
}

func requireOne(t *testing.T, pattern string, lines []string) {
	t.Helper()
	require.Len(t, lines, 1)
	require.Regexp(t, pattern, lines[0])
}

func function(executor, environment, code string) string {
	reference := func(text string) string {
		namespace, name, _ := strings.Cut(text, "/")
		return fmt.Sprintf("{namespace: %s, name: %s}", namespace, name)
	}
	return fmt.Sprintf("{InvokeStrategy: {ExecutionStrategy: {ExecutorType: %s}}, environment: %s, package: {packageref: %s}}", executor, reference(environment), reference(code))
}

func trigger(path, function string) string {
	return fmt.Sprintf("{relativeurl: %q, method: GET, functionref: {type: name, name: %s}}", path, function)
}
