package integration

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/cert"

	"nswatcher/integration/lab"
)

const (
	lifeOurs     = "app.kubernetes.io/managed-by=nswatcher"
	lifeFunction = "executorType"
	lifeWarm     = "executorType,functionName"
)

var lifeRBAC = []string{"serviceaccounts", "roles", "rolebindings"}

// lifeObjects describes our objects in a namespace by all that matters in them, with its name left out.
func lifeObjects(ctx context.Context, namespace string) ([]string, error) {
	ours := metav1.ListOptions{LabelSelector: lifeOurs}
	accounts, accountsErr := lab.Kube.CoreV1().ServiceAccounts(namespace).List(ctx, ours)
	roles, rolesErr := lab.Kube.RbacV1().Roles(namespace).List(ctx, ours)
	bindings, bindingsErr := lab.Kube.RbacV1().RoleBindings(namespace).List(ctx, ours)
	if err := errors.Join(accountsErr, rolesErr, bindingsErr); err != nil {
		return nil, err
	}
	var objects []string
	for _, account := range accounts.Items {
		objects = append(objects, "ServiceAccount "+account.Name)
	}
	for _, role := range roles.Items {
		objects = append(objects, fmt.Sprint("Role ", role.Name, role.Rules))
	}
	for _, binding := range bindings.Items {
		objects = append(objects, strings.ReplaceAll(fmt.Sprint("RoleBinding ", binding.Name, binding.RoleRef, binding.Subjects), namespace, "HERE"))
	}
	return objects, nil
}

func lifeHas(ctx context.Context, namespace string, want []string) error {
	got, err := lifeObjects(ctx, namespace)
	if err == nil && !slices.Equal(got, want) {
		return fmt.Errorf("%s has %q, and should have %q", namespace, got, want)
	}
	return err
}

func lifeComplete(t *testing.T, ns *lab.Namespace) []string {
	t.Helper()
	objects, err := lifeObjects(t.Context(), ns.Name)
	require.NoError(t, err)
	require.Contains(t, objects, "ServiceAccount fission-fetcher")
	return objects
}

// lifeWaitClean waits until nothing of ours is left on or in a namespace.
func lifeWaitClean(t *testing.T, ns *lab.Namespace) {
	t.Helper()
	lab.Eventually(t, ns.Name+" is offboarded", func() error {
		for _, c := range ns.Get().Status.Conditions {
			if strings.HasPrefix(string(c.Type), "Fission") {
				return fmt.Errorf("it still has %s: %s", c.Type, c.Message)
			}
		}
		if left := lifeProcesses("", ns.Name); len(left) > 0 {
			return fmt.Errorf("it still has the processes %v", left)
		}
		return lifeHas(t.Context(), ns.Name, nil)
	})
}

type lifeProcess struct {
	pid   string
	shard bool
}

// lifeProcesses finds every Fission process on the node that works on a namespace, in whatever pod,
// and whose command line holds the flag.
func lifeProcesses(flag, namespace string) (found []lifeProcess) {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		command, _ := os.ReadFile(dir + "/cmdline")
		if !strings.HasPrefix(string(command), "/fission-bundle\x00") || !strings.Contains(string(command), flag) {
			continue
		}
		environment, _ := os.ReadFile(dir + "/environ")
		for variable := range strings.SplitSeq(string(environment), "\x00") {
			if list, ok := strings.CutPrefix(variable, "FISSION_RESOURCE_NAMESPACES="); ok && slices.Contains(strings.Split(list, ","), namespace) {
				found = append(found, lifeProcess{pid: filepath.Base(dir), shard: strings.Contains(string(environment), "KUBECONFIG=")})
			}
		}
	}
	return found
}

// lifeOneExecutor fails the test if a shard ever shares the namespace with another executor.
// Two hosts do overlap on a static namespace whenever stock Fission rolls.
func lifeOneExecutor(t *testing.T, namespace string) {
	t.Helper()
	var watching sync.WaitGroup
	var overlap []lifeProcess
	looks := 0
	watching.Go(func() {
		wait.UntilWithContext(t.Context(), func(context.Context) {
			executors := lifeProcesses("--executorPort", namespace)
			if len(executors) > 0 {
				looks++
			}
			if len(executors) > 1 && slices.ContainsFunc(executors, func(p lifeProcess) bool { return p.shard }) {
				overlap = executors
			}
		}, 100*time.Millisecond)
	})
	t.Cleanup(func() {
		watching.Wait()
		assert.Positive(t, looks, "no executor of %s was ever seen", namespace)
		assert.Empty(t, overlap, "two executors were at work on %s", namespace)
	})
}

// lifeWebhook has decide judge the namespace's Roles, until lift. A nil result admits. It returns once in force.
func lifeWebhook(t *testing.T, ns *lab.Namespace, operation admissionregistrationv1.OperationType, decide func(context.Context) *metav1.Status) (lift func()) {
	t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey(lab.NodeIP, nil, nil)
	require.NoError(t, err)
	pair, err := tls.X509KeyPair(certificate, key)
	require.NoError(t, err)
	const probeAnswer = "the webhook is in force"
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if !assert.NoError(t, json.NewDecoder(r.Body).Decode(&review)) {
			return
		}
		var refusal *metav1.Status
		if review.Request.Resource.Resource == "configmaps" {
			if *review.Request.DryRun {
				refusal = &metav1.Status{Message: probeAnswer}
			}
		} else if review.Request.Operation == admissionv1.Operation(operation) {
			refusal = decide(r.Context())
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: refusal == nil, Result: refusal}
		_ = json.NewEncoder(w).Encode(review)
	}))
	require.NoError(t, server.Listener.Close())
	server.Listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", lab.NodeIP+":0")
	require.NoError(t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	server.StartTLS()

	webhooks := lab.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	created, err := webhooks.Create(t.Context(), &admissionregistrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{GenerateName: ns.Name + "-"},
		Webhooks: []admissionregistrationv1.ValidatingWebhook{{
			Name:              "gatekeeper.lab.local",
			ClientConfig:      admissionregistrationv1.WebhookClientConfig{URL: &server.URL, CABundle: certificate},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: ns.Name}},
			Rules: []admissionregistrationv1.RuleWithOperations{{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.OperationAll},
				Rule:       admissionregistrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"v1"}, Resources: []string{"roles", "configmaps"}},
			}},
			SideEffects:             new(admissionregistrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
			TimeoutSeconds:          new(int32(10)),
		}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	lift = sync.OnceFunc(func() {
		assert.NoError(t, webhooks.Delete(context.WithoutCancel(t.Context()), created.Name, metav1.DeleteOptions{}))
		server.CloseClientConnections()
		server.Close()
	})
	t.Cleanup(lift)

	lab.Eventually(t, probeAnswer, func() error {
		probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
		_, err := lab.Kube.CoreV1().ConfigMaps(ns.Name).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if !strings.Contains(fmt.Sprint(err), probeAnswer) {
			return errors.Join(errors.New("the probe was not refused by it"), err)
		}
		return nil
	})
	return lift
}

// lifeHang is a lifeWebhook that never answers. reached is closed when a first request hangs in it.
func lifeHang(t *testing.T, ns *lab.Namespace, operation admissionregistrationv1.OperationType) (reached <-chan struct{}, lift func()) {
	t.Helper()
	first := make(chan struct{})
	note := sync.OnceFunc(func() { close(first) })
	return first, lifeWebhook(t, ns, operation, func(ctx context.Context) *metav1.Status {
		note()
		<-ctx.Done()
		return &metav1.Status{Message: "too late"}
	})
}

func lifeAwait(t *testing.T, what string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(lab.Timeout):
		require.FailNow(t, "timed out waiting until "+what)
	}
}

func lifeKubectl(t *testing.T, ns *lab.Namespace, args ...string) string {
	t.Helper()
	return lab.Run(t, append([]string{"kubectl", "--namespace", ns.Name}, args...)...)
}
