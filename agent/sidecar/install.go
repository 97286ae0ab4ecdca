package sidecar

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
	"nswatcher/internal/mirror"
)

func (s *Sidecar) followInstall() {
	env := fission.Getenv(s.Fission.Getenv)
	running := env.StaticNamespaces
	s.Namespaces.SetStatic(running(), env.WorkloadNamespaces())
	if s.Component == fission.Router || !s.Component.ServesNamespaces {
		return // A router's sidecar follows only the static list of the Fission container in its own pod.
	}

	var mu sync.Mutex
	var installed []fission.Component
	s.Install = fission.NewInstall(s.Client, s.Pod.Namespace)
	update := func(string) {
		mu.Lock()
		defer mu.Unlock()
		// When a namespace returns to the static list, our work in it must stop before the next pod's Fission container starts.
		var nextStatic []string
		if next := s.Install.Env(s.Component); next != nil {
			nextStatic = next.StaticNamespaces()
		}
		s.Namespaces.SetStatic(slices.Concat(running(), nextStatic), env.WorkloadNamespaces())
		if now := s.Install.Components(); !slices.Equal(now, installed) {
			installed = now
			s.Namespaces.Resync()
		}
	}
	if s.IsStandby {
		running = s.watchExecutorPods(update)
	}
	s.Install.OnNamespaceChange(update)
	s.Tasks.Watch(s.Install)
}

// watchExecutorPods returns the namespaces that a running executor of Fission's serves, since a standby has none in its own pod.
func (s *Sidecar) watchExecutorPods(changed func(string)) (static func() []string) {
	pods := mirror.New(mirror.Select(s.Client.CoreV1().RESTClient(), "pods", s.Pod.Namespace, fission.SvcLabel+"="+fission.Executor.Svc, ""), &corev1.Pod{}, nil)
	pods.OnNamespaceChange(changed)
	s.Tasks.Watch(pods)
	return func() []string {
		all := sets.New[string]()
		for _, pod := range pods.All() {
			// A pod on a lost node stays terminating.
			if _, container := injection.FissionContainerOf(pod); container != nil && !fission.HasEnded(pod) && pod.DeletionTimestamp == nil {
				all.Insert(fission.ContainerEnv(container).StaticNamespaces()...)
			}
		}
		return sets.List(all)
	}
}
