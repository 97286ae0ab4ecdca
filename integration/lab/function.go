package lab

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"nswatcher/integration/lab/echo"
)

// Code that does something other than answer with itself.
const (
	// Echo reads the whole body without keeping it, and answers with an echo.Request; see Response.Echo.
	Echo = "!echo"
	// Record answers "recorded", and keeps the call for Namespace.Calls.
	Record = "!record"
	// Sleep answers "slept" after ?for=DURATION, and keeps the call, with whether it was abandoned, for Namespace.Calls.
	Sleep = "!sleep"
	// Hold keeps the call for Namespace.Calls when it arrives, and answers with the pod's name after ?for=DURATION.
	Hold = "!hold"
	// Count is Hold, but answers with an echo.Visit after ?for=DURATION.
	Count = "!count"
	// Reply answers with ?status=N and ?body=TEXT, and with each ?header=NAME:VALUE and ?trailer=NAME:VALUE.
	// With ?gzip it compresses the body.
	Reply = "!reply"
	// Drop is Record, but with ?drop it reads the request and then closes the connection without an answer.
	Drop = "!drop"
	// Idle answers "ok", and closes a connection that stays idle for ?idle=DURATION. With ?announce it says so in a
	// Keep-Alive header, and closes at the worst moment, which is when the next request arrives.
	Idle = "!idle"
	// Emit answers with ?bytes=N bytes, the same every time.
	Emit = "!emit"
	// Stream flushes ?lines=N lines, "line 0" and on, pausing for ?every=DURATION after each.
	Stream = "!stream"
	// WebSocket sends each message back.
	WebSocket = "!websocket"
	// File answers with the file ?path=/secrets/NAMESPACE/NAME/KEY, or /configs/....
	File = "!file"
	// Fail answers 500. As source code, it fails the build.
	Fail = "!fail"
	// Gate answers "passed". It holds each call with ?wait until a call with ?open has reached the pod.
	Gate = "!gate"
	// Exit answers with the pod's name. With ?exit its process ends instead, and the kubelet restarts it without its code.
	Exit = "!exit"
	// Mirror starts its reply at once, and sends the request's body back while it reads it.
	Mirror = "!mirror"
	// Unread answers with the request's method and URI, keeps the connection, and never reads a body from it.
	Unread = "!unread"
	// Broken fails to load, with BrokenError.
	Broken = "!broken"
)

// BrokenError is what the environment says when it cannot load Broken.
const BrokenError = "SyntaxError: this function does not load"

// Slow is code that takes so long to load.
func Slow(delay time.Duration, code string) string { return fmt.Sprint("!slow ", delay, " ", code) }

// Linger is the start of a query for any function. It has the pod serve on through its grace period once it is
// deleted, as the pods of real environments do. The reply names the pod in echo.PodHeader.
const Linger = "?linger"

// Function describes a function. Every field is optional.
type Function struct {
	// Name defaults to a unique one.
	Name string
	// Code is the text that the function answers with, or Echo and the like. It defaults to "hello from NAMESPACE".
	Code string
	// Executor defaults to poolmgr.
	Executor fv1.ExecutorType
	// Environment defaults to one that the handle makes: a pool of one pod for poolmgr, and of none for newdeploy.
	Environment string
	// Edit changes the object before it is created.
	Edit func(*fv1.Function)
}

// KeepConnections is an Edit with which a function says that its server can take several requests on a connection.
func KeepConnections(f *fv1.Function) {
	metav1.SetMetaDataAnnotation(&f.ObjectMeta, "nswatcher.fission.io/keep-alive", "true")
}

// Endpoint is a function with an HTTPTrigger of the same name.
type Endpoint struct {
	Name, Path, Code string
}

// Meta names an object, uniquely for "", so that it goes when the test ends even if the namespace stays.
func (n *Namespace) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: cmp.Or(name, "t"+rand.String(7)), Namespace: n.Name, Labels: map[string]string{ownedLabel: n.id}}
}

func environmentSpec(poolSize int) fv1.EnvironmentSpec {
	return fv1.EnvironmentSpec{Version: 3, Runtime: fv1.Runtime{Image: EnvImage}, Poolsize: poolSize, TerminationGracePeriod: 1}
}

// Environment creates a test Environment with a pool of one pod, after any edits.
func (n *Namespace) Environment(name string, edits ...func(*fv1.Environment)) *fv1.Environment {
	n.t.Helper()
	environment := &fv1.Environment{ObjectMeta: n.Meta(name), Spec: environmentSpec(1)}
	for _, edit := range edits {
		edit(environment)
	}
	created, err := Fission.CoreV1().Environments(n.Name).Create(background, environment, metav1.CreateOptions{})
	require.NoError(n.t, err)
	return created
}

// WithBuilder gives an Environment the lab's builder.
func WithBuilder(e *fv1.Environment) {
	e.Spec.Builder = fv1.Builder{Image: BuilderImage, Command: "/build"}
}

// Build creates a Package that waits for an Environment's builder, and returns its name.
func (n *Namespace) Build(environment string) string {
	n.t.Helper()
	source, err := Fission.CoreV1().Packages(n.Name).Create(background, &fv1.Package{
		ObjectMeta: n.Meta(""),
		Spec: fv1.PackageSpec{
			Environment: fv1.EnvironmentReference{Namespace: n.Name, Name: environment},
			Source:      fv1.Archive{Type: fv1.ArchiveTypeLiteral, Literal: []byte("source")},
		},
		Status: fv1.PackageStatus{BuildStatus: fv1.BuildStatusPending, LastUpdateTimestamp: metav1.Now()},
	}, metav1.CreateOptions{})
	require.NoError(n.t, err)
	return source.Name
}

// Unschedulable makes an Environment whose pool runs no container.
func Unschedulable(e *fv1.Environment) {
	e.Spec.Runtime.PodSpec = &corev1.PodSpec{Containers: []corev1.Container{}, NodeSelector: map[string]string{"lab.local/absent": "true"}}
}

func (n *Namespace) sharedEnvironment(poolSize int) string {
	n.t.Helper()
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.environments[poolSize] == "" {
		n.environments[poolSize] = n.Environment("", func(e *fv1.Environment) { e.Spec.Poolsize = poolSize }).Name
	}
	return n.environments[poolSize]
}

// Function creates a Function, and a Package of the same name. Its limits are those that Fission's CLI writes by default.
func (n *Namespace) Function(f Function) *fv1.Function {
	n.t.Helper()
	f.Code = cmp.Or(f.Code, "hello from "+n.Name)
	f.Executor = cmp.Or(f.Executor, fv1.ExecutorTypePoolmgr)
	function := &fv1.Function{ObjectMeta: n.Meta(f.Name), Spec: fv1.FunctionSpec{
		InvokeStrategy: fv1.InvokeStrategy{
			StrategyType:      fv1.StrategyTypeExecution,
			ExecutionStrategy: fv1.ExecutionStrategy{ExecutorType: f.Executor, MaxScale: 1, SpecializationTimeout: 120},
		},
		FunctionTimeout: 60, IdleTimeout: new(120), Concurrency: 500, RequestsPerPod: 1,
	}}
	if f.Executor == fv1.ExecutorTypeContainer {
		function.Spec.PodSpec = &corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(1)), Containers: []corev1.Container{{
			Name: function.Name, Image: EnvImage, Args: []string{f.Code},
			Ports: []corev1.ContainerPort{{Name: "http-env", ContainerPort: 8888}},
		}}}
		if readState().Install.Fission == "1.27" { // its CRD refuses the empty names that this client cannot leave out
			function.Spec.Environment = fv1.EnvironmentReference{Namespace: n.Name, Name: "none"}
			function.Spec.Package.PackageRef = fv1.PackageRef{Namespace: n.Name, Name: "none"}
		}
	} else {
		n.attachPackage(function, f)
	}
	if f.Edit != nil {
		f.Edit(function)
	}
	created, err := Fission.CoreV1().Functions(n.Name).Create(background, function, metav1.CreateOptions{})
	require.NoError(n.t, err)
	return created
}

func (n *Namespace) attachPackage(function *fv1.Function, f Function) {
	n.t.Helper()
	if f.Environment == "" && f.Executor == fv1.ExecutorTypePoolmgr {
		f.Environment = n.sharedEnvironment(1)
	} else if f.Environment == "" {
		f.Environment = n.sharedEnvironment(0)
	}
	function.Spec.Environment = fv1.EnvironmentReference{Namespace: n.Name, Name: f.Environment}
	created := n.createPackage(function.Name, function.Spec.Environment, []byte(f.Code))
	function.Spec.Package.PackageRef = fv1.PackageRef{Namespace: n.Name, Name: created.Name, ResourceVersion: created.ResourceVersion}
}

// LiteralPackage creates a built Package that holds its code, and that no function uses.
func (n *Namespace) LiteralPackage(code []byte) {
	n.t.Helper()
	n.createPackage("", fv1.EnvironmentReference{Namespace: n.Name, Name: n.sharedEnvironment(0)}, code)
}

func (n *Namespace) createPackage(name string, environment fv1.EnvironmentReference, code []byte) *fv1.Package {
	n.t.Helper()
	created, err := Fission.CoreV1().Packages(n.Name).Create(background, &fv1.Package{
		ObjectMeta: n.Meta(name),
		Spec:       fv1.PackageSpec{Environment: environment, Deployment: fv1.Archive{Type: fv1.ArchiveTypeLiteral, Literal: code}},
		Status:     fv1.PackageStatus{BuildStatus: fv1.BuildStatusSucceeded, LastUpdateTimestamp: metav1.Now()},
	}, metav1.CreateOptions{})
	require.NoError(n.t, err)
	return created
}

// Ref refers to a function by name.
func Ref(function string) fv1.FunctionReference {
	return fv1.FunctionReference{Type: fv1.FunctionReferenceTypeFunctionName, Name: function}
}

// Trigger creates an HTTPTrigger. With no method given, it takes GET and POST.
func (n *Namespace) Trigger(name string, spec fv1.HTTPTriggerSpec) *fv1.HTTPTrigger {
	n.t.Helper()
	if spec.Method == "" && spec.Methods == nil {
		spec.Methods = []string{http.MethodGet, http.MethodPost}
	}
	created, err := Fission.CoreV1().HTTPTriggers(n.Name).Create(background, &fv1.HTTPTrigger{ObjectMeta: n.Meta(name), Spec: spec}, metav1.CreateOptions{})
	require.NoError(n.t, err)
	return created
}

// Deploy creates a function and a trigger for it at /NAMESPACE/NAME. It does not wait.
func (n *Namespace) Deploy(f Function) Endpoint {
	n.t.Helper()
	name := n.Function(f).Name
	path := "/" + n.Name + "/" + name
	n.Trigger(name, fv1.HTTPTriggerSpec{RelativeURL: path, FunctionReference: Ref(name)})
	return Endpoint{Name: name, Path: path, Code: cmp.Or(f.Code, "hello from "+n.Name)}
}

// Serve is Deploy, and then calls the function until it answers 200 (with its text, if its code is a text).
func (n *Namespace) Serve(f Function) Endpoint {
	n.t.Helper()
	endpoint := n.Deploy(f)
	body := endpoint.Code
	if strings.HasPrefix(body, "!") {
		body = ""
	}
	WaitServed(n.t, endpoint.Path, body)
	return endpoint
}

// Calls lists what the running pods of a Record, Sleep, Hold or Drop function have been asked.
func (n *Namespace) Calls(function string) []echo.Request {
	n.t.Helper()
	var calls []echo.Request
	for _, pod := range Pods(n.t, n.Name, "functionName="+function) {
		// Fission puts the containers in no fixed order.
		index := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name != "fetcher" })
		log, _ := readLog(&pod, pod.Spec.Containers[index].Name) // a pod that is starting has no log, and no calls
		for line := range strings.Lines(log) {
			if record, ok := strings.CutPrefix(line, echo.LogPrefix); ok && strings.HasSuffix(line, "\n") {
				var call echo.Request
				require.NoError(n.t, json.Unmarshal([]byte(record), &call))
				calls = append(calls, call)
			}
		}
	}
	return calls
}

func deleteFissionObjects(namespace, selector string) error {
	var errs error
	for _, resource := range []string{
		"canaryconfigs", "httptriggers", "timetriggers", "kuberneteswatchtriggers", "messagequeuetriggers", "functions", "packages", "environments",
	} {
		err := Dynamic.Resource(fv1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace).
			DeleteCollection(background, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: selector})
		if !apierrors.IsNotFound(err) {
			errs = errors.Join(errs, err)
		}
	}
	return errs
}

// AddRareTimeTrigger gives the timer work in the namespace, with a trigger that will not fire.
func (n *Namespace) AddRareTimeTrigger() {
	n.t.Helper()
	n.TimeTrigger("rare", fv1.TimeTriggerSpec{Cron: "@every 1000h", FunctionReference: Ref(n.Deploy(Function{Executor: fv1.ExecutorTypeNewdeploy}).Name)})
}

// TimeTrigger creates a TimeTrigger.
func (n *Namespace) TimeTrigger(name string, spec fv1.TimeTriggerSpec) *fv1.TimeTrigger {
	n.t.Helper()
	created, err := Fission.CoreV1().TimeTriggers(n.Name).Create(background, &fv1.TimeTrigger{ObjectMeta: n.Meta(name), Spec: spec}, metav1.CreateOptions{})
	require.NoError(n.t, err)
	return created
}

// AddQuietWatchTrigger gives the namespace a kubewatcher shard, with a trigger that will not fire.
func (n *Namespace) AddQuietWatchTrigger() {
	n.t.Helper()
	function := n.Deploy(Function{Executor: fv1.ExecutorTypeNewdeploy})
	trigger := &fv1.KubernetesWatchTrigger{ObjectMeta: n.Meta("quiet"), Spec: fv1.KubernetesWatchTriggerSpec{
		Namespace: n.Name, Type: "replicationcontroller", FunctionReference: Ref(function.Name),
	}}
	_, err := Fission.CoreV1().KubernetesWatchTriggers(n.Name).Create(background, trigger, metav1.CreateOptions{})
	require.NoError(n.t, err)
	n.WaitEvent("ComponentsBound", "nswatcher-kubewatcher")
}
