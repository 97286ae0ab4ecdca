package smoke

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/cenkalti/backoff/v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"nswatcher/internal/api/names"
	"nswatcher/internal/cli/podhttp"
	"nswatcher/internal/fission"
)

const (
	objectName    = "hello"
	maxReplyBytes = 4096
)

type reference struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

type environmentSpec struct {
	Version int `json:"version"`
	Runtime struct {
		Image string `json:"image"`
	} `json:"runtime"`
	PoolSize    int    `json:"poolsize"`
	GracePeriod int    `json:"terminationGracePeriod"`
	PullSecret  string `json:"imagepullsecret,omitempty"`
}

type packageSpec struct {
	Environment reference `json:"environment"`
	Deployment  struct {
		Type    string `json:"type"`
		Literal []byte `json:"literal"`
	} `json:"deployment"`
}

type functionSpec struct {
	Environment reference `json:"environment"`
	Package     struct {
		Reference reference `json:"packageref"`
	} `json:"package"`
	Invoke struct {
		Type      string `json:"StrategyType"`
		Execution struct {
			ExecutorType string `json:"ExecutorType"`
		} `json:"ExecutionStrategy"`
	} `json:"InvokeStrategy"`
}

type triggerSpec struct {
	URL      string   `json:"relativeurl"`
	Methods  []string `json:"methods"`
	Function struct {
		Type string `json:"type"`
		Name string `json:"name"`
	} `json:"functionref"`
}

// path starts with the namespace's name, so that the route is also allowed when routes are confined.
func (t *test) path() string { return "/" + t.namespace + "/" + objectName }

func (t *test) createObjects(ctx context.Context) (string, error) {
	self := reference{Namespace: t.namespace, Name: objectName}

	environment := environmentSpec{Version: 3, PoolSize: 1, GracePeriod: 1}
	environment.Runtime.Image = t.image
	if t.secret != nil {
		environment.PullSecret = t.secret.Name
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: t.secret.Name}, Type: t.secret.Type, Data: t.secret.Data}
		if _, err := t.core.Secrets(t.namespace).Create(ctx, secret, metav1.CreateOptions{}); err != nil {
			return "", fmt.Errorf("copying the pull secret: %w", err)
		}
	}

	code := packageSpec{Environment: self}
	code.Deployment.Type, code.Deployment.Literal = "literal", []byte(t.code)

	function := functionSpec{Environment: self}
	function.Package.Reference = self
	function.Invoke.Type, function.Invoke.Execution.ExecutorType = "execution", "poolmgr"

	trigger := triggerSpec{URL: t.path(), Methods: []string{http.MethodGet}}
	trigger.Function.Type, trigger.Function.Name = "name", objectName

	return "", cmp.Or(
		create(ctx, t, "Environment", environment),
		create(ctx, t, "Package", code),
		create(ctx, t, "Function", function),
		create(ctx, t, "HTTPTrigger", trigger))
}

func create[Spec any](ctx context.Context, t *test, kind string, spec Spec) error {
	body, err := json.Marshal(fission.Object[Spec]{
		TypeMeta:   metav1.TypeMeta{APIVersion: fission.GroupVersion.String(), Kind: kind},
		ObjectMeta: metav1.ObjectMeta{Name: objectName},
		Spec:       spec,
	})
	if err == nil {
		err = t.core.RESTClient().Post().AbsPath("/apis", fission.GroupVersion.String()).
			Namespace(t.namespace).Resource(strings.ToLower(kind)+"s").
			SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Error()
	}
	if err != nil {
		return fmt.Errorf("creating the %s: %w", kind, err)
	}
	return nil
}

func (t *test) call(ctx context.Context) (string, error) {
	client, request, err := t.functionRequest(ctx)
	if err != nil {
		return "", err
	}
	var reply string
	err = retry(ctx, func() (err error) {
		reply, err = callOnce(client, request)
		return err
	})
	if err != nil {
		return "", errors.Join(err, t.lastWarning(ctx))
	}
	return reply, t.requireNoRestart(ctx)
}

// functionRequest sends the cluster's credentials to the API server only, and Fission's token to the router only.
func (t *test) functionRequest(ctx context.Context) (*http.Client, *http.Request, error) {
	client, base := http.DefaultClient, t.routerURL
	if base == "" {
		var err error
		if base, err = t.forwardToRouter(ctx); err != nil {
			return t.proxiedRequest(ctx)
		}
		client = podhttp.Client
	}
	target, err := url.JoinPath(base, t.path())
	if err != nil {
		return nil, nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err == nil && t.token != "" {
		request.Header.Set("Authorization", "Bearer "+t.token)
	}
	return client, request, err
}

// forwardToRouter picks a ready pod of the router's Service, as kubectl port-forward does.
func (t *test) forwardToRouter(ctx context.Context) (string, error) {
	service, err := t.core.Services(t.fissionNamespace).Get(ctx, "router", metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	pods, err := t.core.Pods(t.fissionNamespace).List(ctx, metav1.ListOptions{LabelSelector: labels.Set(service.Spec.Selector).String()})
	if err != nil {
		return "", err
	}
	for _, pod := range pods.Items {
		if fission.IsPodReady(&pod) {
			return podhttp.Forward(ctx, t.config, pod.Namespace, pod.Name, names.FissionPort)
		}
	}
	return "", errors.New("the router has no ready pod")
}

// proxiedRequest is for a user who may not forward ports.
func (t *test) proxiedRequest(ctx context.Context) (*http.Client, *http.Request, error) {
	client, err := rest.HTTPClientFor(t.config)
	if err != nil {
		return nil, nil, err
	}
	target := t.core.RESTClient().Get().Namespace(t.fissionNamespace).Resource("services").Name("router:80").SubResource("proxy").Suffix(t.path()).URL()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	return client, request, err
}

// callOnce makes one request. It returns a backoff.Permanent error if a retry cannot help.
func callOnce(client *http.Client, request *http.Request) (string, error) {
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if err != nil {
		return "", err
	}
	reply := fmt.Sprintf("HTTP %d - %s", response.StatusCode, strings.Join(strings.Fields(string(body)), " "))
	switch status := response.StatusCode; {
	case status == http.StatusOK && strings.Contains(reply, greeting):
		return reply, nil
	case status == http.StatusOK:
		return "", backoff.Permanent(fmt.Errorf("%s\nthe reply does not contain %q", reply, greeting))
	case status == http.StatusUnauthorized:
		return "", backoff.Permanent(fmt.Errorf("%s\nFission requires a token: set %s from 'fission token create', and give --router-url if you may not forward ports", reply, tokenEnv))
	case status == http.StatusForbidden:
		return "", backoff.Permanent(fmt.Errorf("%s\nget permission for pods/portforward or services/proxy in Fission's namespace, or give --router-url", reply))
	default:
		return "", errors.New(reply)
	}
}

// lastWarning returns the newest Warning Event before the namespace is deleted. It often shows the cause, such as a failed image pull.
func (t *test) lastWarning(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	events, err := t.core.Events(t.namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=" + corev1.EventTypeWarning})
	if err != nil || len(events.Items) == 0 {
		return err
	}
	last := slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	return fmt.Errorf("last warning, on %s %s: %s", last.InvolvedObject.Kind, last.InvolvedObject.Name, last.Message)
}
