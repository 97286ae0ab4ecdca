package template

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"nswatcher/internal/fission"
)

// TestMain fixes rapid's seed, which -rapid.seed overrides.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

func parse[T any](t require.TestingT, text string) (value T) {
	require.NoError(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

func toJSON[T any](t require.TestingT, value T) string {
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return string(encoded)
}

// environmentWith takes members of the runtime and of the spec, in YAML's flow style.
func environmentWith(t require.TestingT, runtime, spec string) *fission.Environment {
	environment := parse[*fission.Environment](t, `{metadata: {namespace: team, name: python, uid: 11111111-2222-3333-4444-555555555555},
  spec: {version: 3, poolsize: 2, runtime: {image: python, `+runtime+`}, `+spec+`}}`)
	require.Empty(t, environment.Spec.Unreadable)
	return environment
}

func functionWith(t require.TestingT, executorType, spec string) *fission.Function {
	function := parse[*fission.Function](t, `{metadata: {namespace: team, name: hello, uid: 66666666-7777-8888-9999-000000000000},
  spec: {package: {packageref: {namespace: team, name: code}}, InvokeStrategy: {ExecutionStrategy: {ExecutorType: `+executorType+`}}, `+spec+`}}`)
	require.Empty(t, function.Spec.Unreadable)
	return function
}

func settingsWith(t require.TestingT, patch string, variables ...string) Settings {
	s, err := ReadSettings(variables, []byte(patch))
	require.NoError(t, err)
	return s
}

// assertFields compares the JSON at each dotted path of a value with the YAML that is wanted there.
func assertFields[T any](t *testing.T, value T, want map[string]string) {
	t.Helper()
	for path, text := range want {
		found := json.RawMessage(toJSON(t, value))
		for step := range strings.SplitSeq(path, ".") {
			if index, err := strconv.Atoi(step); err == nil {
				found = parse[[]json.RawMessage](t, string(found))[index]
			} else {
				found = parse[map[string]json.RawMessage](t, string(found))[step]
			}
		}
		assert.YAMLEq(t, text, cmp.Or(string(found), "null"), path)
	}
}

func TestAPoolsPodIsMergedAsInFission(t *testing.T) {
	type fields = map[string]string
	for name, c := range map[string]struct {
		patch, runtime, spec string
		want                 fields
		problem              string
	}{
		"defaults": {want: fields{
			"terminationGracePeriodSeconds": "60", "serviceAccountName": "fission-fetcher", "containers.0.lifecycle": "preStop: {sleep: {seconds: 60}}",
			"containers.1.name": "fetcher", "containers.1.lifecycle": "null", "containers.1.terminationMessagePolicy": "FallbackToLogsOnError",
		}},
		"a container's fields replace, and its lists are appended": {
			runtime: "container: {image: other, resources: {limits: {cpu: 2}}, env: [{name: A}]}, podspec: {containers: [{name: python, env: [{name: B}]}]}",
			spec:    "resources: {limits: {cpu: 1, memory: 1Gi}}",
			want:    fields{"containers.0.image": "other", "containers.0.resources.limits": `{cpu: "2", memory: 1Gi}`, "containers.0.env": "[{name: A}, {name: B}]"},
		},
		"further containers come last": {
			runtime: "podspec: {containers: [{name: proxy}, {name: fetcher, image: own}]}",
			want:    fields{"containers.0.name": "python", "containers.1.image": "own", "containers.2.name": "proxy"},
		},
		"a podspec keeps all its fields": {runtime: "podspec: {hostUsers: false, runtimeClassName: gvisor}", want: fields{"hostUsers": "false", "runtimeClassName": "gvisor"}},
		"the podspec is laid over the administrator's patch": {
			patch:   "{priorityClassName: low, nodeSelector: {a: admin}, tolerations: [{key: admin}], securityContext: {runAsUser: 1}, automountServiceAccountToken: true}",
			runtime: "podspec: {nodeSelector: {a: user, b: user}, tolerations: [{key: user}], securityContext: {fsGroup: 2}, automountServiceAccountToken: false}",
			want: fields{
				"priorityClassName": "low", "nodeSelector": "{a: admin, b: user}", "tolerations": "[{key: admin}, {key: user}]",
				"securityContext": "fsGroup: 2", "automountServiceAccountToken": "false",
			},
		},
		"a patch that does not fit is left out": {patch: "{priorityClassName: low, volumes: [{name: a}, {name: a}]}", want: fields{"priorityClassName": "null"}},
		"a pull secret":                         {spec: "imagepullsecret: key", want: fields{"imagePullSecrets": "[{name: key}]"}},
		"a user's preStop replaces ours": {
			runtime: "container: {lifecycle: {preStop: {exec: {command: [stop]}}}}", want: fields{"containers.0.lifecycle": "preStop: {exec: {command: [stop]}}"},
		},
		"the sleep fits the grace period": {
			runtime: "podspec: {terminationGracePeriodSeconds: 5}", spec: "terminationGracePeriod: 90", want: fields{"containers.0.lifecycle.preStop.sleep.seconds": "5"},
		},
		"no grace period":       {runtime: "podspec: {terminationGracePeriodSeconds: 0}", want: fields{"terminationGracePeriodSeconds": "0", "containers.0.lifecycle.preStop": "null"}},
		"a variable twice":      {runtime: "container: {env: [{name: A}, {name: A}]}", problem: `in runtime.container, the variable "A" is given twice`},
		"a volume of Fission's": {runtime: "podspec: {volumes: [{name: userfunc}]}", problem: `in runtime.podspec, the volume "userfunc"`},
	} {
		t.Run(name, func(t *testing.T) {
			pool, err := settingsWith(t, c.patch).Pool(environmentWith(t, c.runtime, c.spec))
			if c.problem != "" {
				require.ErrorContains(t, err, c.problem)
				return
			}
			require.NoError(t, err)
			assertFields(t, pool.Spec.Template.Spec, c.want)
		})
	}
}

func TestUsersLabelsNeitherSelectPodsNorSayWhatTheyAre(t *testing.T) {
	environment := environmentWith(t, "", "")
	environment.Labels = map[string]string{"app": "shop", "managed": "false", "functionUid": "another"}
	environment.Annotations = map[string]string{InputsAnnotation: "forged"}
	pool, err := settingsWith(t, "").Pool(environment)
	require.NoError(t, err)
	assertFields(t, pool.Spec, map[string]string{
		"selector.matchLabels.app": "null", "template.metadata.labels.app": "shop", "template.metadata.labels.managed": `"true"`, "template.metadata.labels.functionUid": "null",
	})
	assert.NotContains(t, pool.Spec.Template.Annotations, InputsAnnotation)
}

func TestANewdeployFunctionLoadsItselfAndHasItsOwnResources(t *testing.T) {
	function := functionWith(t, "newdeploy", "functionTimeout: 300, resources: {limits: {cpu: 2, memory: 0}}")
	function.Spec.Package.EntryPoint = "$(HOME)"
	workload, err := settingsWith(t, "").Workload(function, environmentWith(t, "", "resources: {limits: {cpu: 1, memory: 1Gi}}"), "inputs")
	require.NoError(t, err)
	pod := workload.Deployment.Spec.Template.Spec
	assertFields(t, pod, map[string]string{"terminationGracePeriodSeconds": "300", "containers.0.resources.limits": `{cpu: "2", memory: 1Gi}`})
	command := pod.Containers[1].Command
	request := command[slices.Index(command, "-specialize-request")+1]
	assert.NotContains(t, request, "$", "the kubelet would expand it")
	assert.Equal(t, "$(HOME)", parse[SpecializeRequest](t, request).LoadReq.FunctionName)
	assertFields(t, workload.Autoscaler.Spec, map[string]string{"minReplicas": "1", "maxReplicas": "1"})
}

func TestAContainerFunctionNeedsOnePortAndItsOwnSecrets(t *testing.T) {
	const podspec = "podspec: {containers: [{name: web, image: web, ports: [{containerPort: 81}]}]}"
	s := settingsWith(t, "")
	workload, err := s.Workload(functionWith(t, "container", podspec+", secrets: [{namespace: team, name: key}]"), nil, "inputs")
	require.NoError(t, err)
	assertFields(t, workload, map[string]string{"Service.spec.ports.0.targetPort": "81", "Deployment.spec.template.spec.containers.0.envFrom": "[{secretRef: {name: key}}]"})
	for spec, problem := range map[string]string{
		"":                                     "one container with one port",
		"podspec: {containers: [{name: web}]}": "one container with one port",
		podspec + ", secrets: [{namespace: other, name: key}]": `cannot use key of namespace "other"`,
	} {
		_, err := s.Workload(functionWith(t, "container", spec), nil, "inputs")
		assert.ErrorContains(t, err, problem)
	}
}

func TestASettingThatCannotBeReadIsLeftOut(t *testing.T) {
	s, err := ReadSettings([]string{"FETCHER_MINCPU=some", "FETCHER_MINMEM=16Mi", "DISABLE_OWNER_REFERENCES=true"}, []byte("unknown: field"))
	require.ErrorContains(t, err, "FETCHER_MINCPU")
	require.ErrorContains(t, err, "runtimePodSpec")
	pool, err := s.Pool(environmentWith(t, "", ""))
	require.NoError(t, err)
	assertFields(t, pool, map[string]string{"metadata.ownerReferences": "null", "spec.template.spec.containers.1.resources": "requests: {memory: 16Mi}"})
}

func TestNamesFitAService(t *testing.T) {
	function, environment := functionWith(t, "newdeploy", ""), environmentWith(t, "", "")
	assert.Equal(t, "newdeploy-hello-team-9999-000000000000", WorkloadName(function))
	assert.Equal(t, "poolmgr-python-team-4444-555555555555", PoolName(environment))
	long := strings.Repeat("x", 63)
	function.Name, function.Namespace, environment.Name, environment.Namespace = long, long, long, long
	assert.Len(t, WorkloadName(function), 63)
	assert.Len(t, PoolName(environment), 63)
}

// Clusters store these digests. A release that computes others replaces every function's pods.
func TestTheStoredDigestsDoNotChange(t *testing.T) {
	s, environment := settingsWith(t, ""), environmentWith(t, "container: {env: [{name: A}]}, podspec: {nodeSelector: {a: b}}", "resources: {limits: {cpu: 1}}")
	pool, err := s.Pool(environment)
	require.NoError(t, err)
	workload, err := s.Workload(functionWith(t, "newdeploy", ""), environment, "inputs")
	require.NoError(t, err)
	assert.Equal(t, "a84bedd18742d460c0b728df 6437bcbd692d562db06f6456 c05f045f40629d00226f6604 13cc24ac23dc7119fb98cfe0 469ca4bda243d2e27dd46645", strings.Join([]string{
		EnvironmentDigest(environment), pool.Annotations[SpecAnnotation],
		workload.Deployment.Annotations[SpecAnnotation], workload.Service.Annotations[SpecAnnotation], workload.Autoscaler.Annotations[SpecAnnotation],
	}, " "))
}

func TestTemplatesAreDeterministicAndLeaveTheirInputsAlone(t *testing.T) {
	some := func(t *rapid.T, members ...string) string {
		return strings.Join(rapid.SliceOfDistinct(rapid.SampledFrom(members), rapid.ID).Draw(t, "members"), ", ")
	}
	container := func(t *rapid.T, name string) string {
		return "{name: " + name + ", " + some(t, "env: [{name: "+rapid.StringMatching("V[A-C]").Draw(t, "variable")+"}]", "resources: {limits: {cpu: 3}, requests: {memory: 1Mi}}",
			"lifecycle: {preStop: {sleep: {seconds: 99}}}", "securityContext: {runAsUser: 1}", "volumeMounts: [{name: a}]", "ports: [{containerPort: 81}]") + "}"
	}
	podspec := func(t *rapid.T) string {
		return "{" + some(t, "containers: ["+container(t, rapid.SampledFrom([]string{"python", "fetcher", "proxy"}).Draw(t, "name"))+"]",
			"terminationGracePeriodSeconds: 5", "nodeSelector: {a: b, c: d}", "tolerations: [{key: a}]", "securityContext: {fsGroup: 2}", "volumes: [{name: a}]") + "}"
	}
	rapid.Check(t, func(t *rapid.T) {
		s := settingsWith(t, podspec(t), "OTEL_A=1", "OTEL_B=2", "FETCHER_MINCPU=1")
		environment := environmentWith(t, some(t, "container: "+container(t, "python"), "podspec: "+podspec(t)), "resources: {limits: {cpu: 1, memory: 1Gi}}")
		function := functionWith(t, "newdeploy", "resources: {limits: {cpu: 2}}, podspec: "+podspec(t))
		environment.Labels, function.Annotations = map[string]string{"managed": "false"}, map[string]string{"a": "b"}
		inputs := func() string {
			return toJSON(t, s.patch) + toJSON(t, s.fetcher) + toJSON(t, environment) + toJSON(t, function)
		}
		outputs := func() string {
			pool, poolErr := s.Pool(environment)
			workload, workloadErr := s.Workload(function, environment, "inputs")
			asContainer, containerErr := s.Workload(function, nil, "inputs")
			return fmt.Sprint(toJSON(t, pool), toJSON(t, workload), toJSON(t, asContainer), poolErr, workloadErr, containerErr)
		}
		before := inputs()
		first, second := outputs(), outputs()
		assert.Equal(t, first, second)
		assert.Equal(t, before, inputs())
	})
}
