package shared

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"nswatcher/integration/lab"
)

// owners are what an executor makes objects for. A pool has no function, and a container function no environment.
type owners struct {
	namespace   string
	executor    fv1.ExecutorType
	environment *fv1.Environment
	function    *fv1.Function
}

// workload is what an executor has made. A pool has only a Deployment.
type workload struct {
	Deployment *appsv1.Deployment
	Service    *corev1.Service
	Autoscaler *autoscalingv2.HorizontalPodAutoscaler
}

func (o owners) awaitObjects(t *testing.T) (w workload) {
	t.Helper()
	selector := "executorType=" + string(o.executor)
	if o.function != nil {
		selector += ",functionUid=" + string(o.function.UID)
	} else {
		selector += ",environmentUid=" + string(o.environment.UID)
	}
	lab.Eventually(t, "the objects in "+o.namespace, func() error {
		found, err := lab.Kube.AppsV1().Deployments(o.namespace).List(t.Context(), metav1.ListOptions{LabelSelector: selector})
		if err != nil || len(found.Items) != 1 {
			return errors.Join(err, errors.New("there is not exactly one Deployment"))
		}
		if w.Deployment = &found.Items[0]; o.function == nil {
			return nil
		}
		if w.Service, err = lab.Kube.CoreV1().Services(o.namespace).Get(t.Context(), w.Deployment.Name, metav1.GetOptions{}); err != nil {
			return err
		}
		w.Autoscaler, err = lab.Kube.AutoscalingV2().HorizontalPodAutoscalers(o.namespace).Get(t.Context(), w.Deployment.Name, metav1.GetOptions{})
		return err
	})
	return w
}

func (w workload) metadata() []*metav1.ObjectMeta {
	if w.Service == nil {
		return []*metav1.ObjectMeta{&w.Deployment.ObjectMeta}
	}
	return []*metav1.ObjectMeta{&w.Deployment.ObjectMeta, &w.Service.ObjectMeta, &w.Autoscaler.ObjectMeta}
}

// applyIntendedDifferences turns Fission's objects into those that nswatcher is documented to make.
func (w workload) applyIntendedDifferences(o owners) {
	for _, meta := range w.metadata() {
		meta.Annotations["executorInstanceId"] = "nswatcher"
		delete(meta.Annotations, "functionResourceVersion")
	}

	isUsers := func(key, _ string) bool { return strings.Contains(key, "/") }
	isEnvironments := func(key, _ string) bool { return strings.HasPrefix(key, "environment") }
	maps.DeleteFunc(w.Deployment.Spec.Selector.MatchLabels, isUsers)
	usualGrace := int64(60)
	if o.function != nil {
		// A function can then switch to another Environment.
		maps.DeleteFunc(w.Deployment.Spec.Selector.MatchLabels, isEnvironments)
		maps.DeleteFunc(w.Service.Spec.Selector, isEnvironments)
		maps.DeleteFunc(w.Service.Spec.Selector, isUsers)
		usualGrace = int64(o.function.Spec.FunctionTimeout)
	} else {
		w.Deployment.Name = strings.TrimRight(w.Deployment.Name, "0123456789") + uidSuffix(o.environment)
		w.Deployment.Spec.RevisionHistoryLimit = new(int32(0))
	}

	pod := &w.Deployment.Spec.Template
	grace := cmp.Or(*pod.Spec.TerminationGracePeriodSeconds, usualGrace)
	pod.Spec.TerminationGracePeriodSeconds = &grace
	for i := range pod.Spec.Containers {
		switch c := &pod.Spec.Containers[i]; {
		case c.Name == "fetcher":
			c.Lifecycle, c.TerminationMessagePolicy = nil, corev1.TerminationMessageFallbackToLogsOnError
		case c.Lifecycle != nil:
			c.Lifecycle.PreStop = &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: grace}}
			c.Env = slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == "RESOURCE_VERSION_COUNT" })
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "kubectl.kubernetes.io/default-container", c.Name)
		}
	}
}

func uidSuffix(owner metav1.Object) string { return string(owner.GetUID()[len(owner.GetUID())-17:]) }

// describe leaves out nswatcher's digests, and all that differs between any two namespaces.
func (w workload) describe(t *testing.T, o owners) string {
	t.Helper()
	pod := &w.Deployment.Spec.Template
	for _, meta := range append(w.metadata(), &pod.ObjectMeta) {
		forgetWrites(meta)
		maps.DeleteFunc(meta.Annotations, func(key, _ string) bool {
			return strings.HasPrefix(key, "nswatcher.fission.io/") || key == "deployment.kubernetes.io/revision"
		})
		meta.UID, meta.Generation = "", 0
	}
	w.Deployment.Status = appsv1.DeploymentStatus{}
	if w.Service != nil {
		w.Service.Spec.ClusterIP, w.Service.Spec.ClusterIPs, w.Autoscaler.Status = "", nil, autoscalingv2.HorizontalPodAutoscalerStatus{}
	}
	// Fission puts containers and the fetcher's variables in no fixed order.
	slices.SortFunc(pod.Spec.Containers, func(a, b corev1.Container) int { return cmp.Compare(a.Name, b.Name) })
	for _, c := range pod.Spec.Containers {
		if c.Name == "fetcher" {
			slices.SortFunc(c.Env, func(a, b corev1.EnvVar) int { return cmp.Compare(a.Name, b.Name) })
		}
		if flag := slices.Index(c.Command, "-specialize-request"); flag >= 0 {
			c.Command[flag+1] = describeRequest(t, c.Command[flag+1])
		}
	}

	text, err := yaml.Marshal(w)
	require.NoError(t, err)
	places := []string{o.namespace, "NAMESPACE"}
	if o.environment != nil {
		places = append(places, string(o.environment.UID), "ENVIRONMENT", uidSuffix(o.environment), "ENVIRONMENT")
	}
	if o.function != nil {
		places = append(places, string(o.function.UID), "FUNCTION", uidSuffix(o.function), "FUNCTION")
	}
	return strings.NewReplacer(places...).Replace(string(text))
}

// forgetWrites also blurs the label by which the lab finds a test's objects.
func forgetWrites(meta *metav1.ObjectMeta) {
	meta.ResourceVersion, meta.CreationTimestamp, meta.ManagedFields = "", metav1.Time{}, nil
	if _, found := meta.Labels["lab.local/test"]; found {
		meta.Labels["lab.local/test"] = "set"
	}
}

// describeRequest reads a request as Fission's fetcher does, for which a missing field is an empty one.
func describeRequest(t *testing.T, encoded string) string {
	t.Helper()
	var request struct {
		FetchReq struct {
			FetchType                    int
			Package                      metav1.ObjectMeta
			URL, StorageSvcURL, Filename string
			SecretList, ConfigMapList    []fv1.SecretReference
			KeepArchive                  bool
		}
		LoadReq struct {
			FilePath, FunctionName, URL string
			FunctionMetadata            metav1.ObjectMeta
			EnvVersion                  int
		}
	}
	decoder := json.NewDecoder(strings.NewReader(encoded))
	decoder.DisallowUnknownFields()
	require.NoError(t, decoder.Decode(&request))
	forgetWrites(&request.FetchReq.Package)
	forgetWrites(&request.LoadReq.FunctionMetadata)
	text, err := yaml.Marshal(request)
	require.NoError(t, err)
	return string(text)
}
