package agent

import (
	"nswatcher/agent/executor"
	"nswatcher/agent/onboarding"
	"nswatcher/agent/pruner"
	"nswatcher/agent/router"
	"nswatcher/agent/sidecar"
	"nswatcher/agent/tenancy"
	"nswatcher/agent/timer"
	"nswatcher/agent/worker"
	"nswatcher/internal/fission"
	"nswatcher/routerbridge/invoker"
)

// newRole picks the sidecar's work from its component, and gives it what it depends on.
func newRole(s *sidecar.Sidecar, front fronting, calls invoker.Tracing) (sidecar.Role, error) {
	view, err := serveFilter(s, front)
	if err != nil {
		return sidecar.Role{}, err
	}
	switch {
	case s.Component == fission.Executor:
		return newExecutorRole(s)
	case s.Component == fission.Router:
		return router.New(router.Dependencies{
			FissionNamespace: s.Pod.Namespace, Env: s.Fission.Getenv, Command: s.Fission.Command, Serving: s.Serving, Unsupported: s.Unsupported, FrontRoutes: front.routes, View: view, Tracing: calls,
			Live: s.Live, Client: s.Client, Config: s.Config, Reporter: s.Reporter, Queue: s.Queue, Lease: s.Lease,
			Namespaces: s.Namespaces, Conditions: s.Conditions(), Tasks: s.Tasks,
		})
	case s.Component == fission.Storage:
		return pruner.New(pruner.Dependencies{
			Fission: s.Fission, Serving: s.Serving, FrontArchives: front.archives, Live: s.Live, Config: s.Config, Lease: s.Lease, Tasks: s.Tasks,
		})
	case s.Component == fission.Timer && s.Serving == fission.BySidecars:
		return timer.New(timer.Dependencies{
			FissionNamespace: s.Pod.Namespace, Command: s.Fission.Command,
			Client: s.Client, Config: s.Config, Reporter: s.Reporter, Queue: s.Queue, Lease: s.Lease,
			Namespaces: s.Namespaces, Conditions: s.Conditions(), Tasks: s.Tasks,
		})
	default:
		return worker.New(worker.Dependencies{
			Component: s.Component, FissionNamespace: s.Pod.Namespace, Command: s.Fission.Command, Serving: s.Serving, View: view,
			Client: s.Client, Config: s.Config, Reporter: s.Reporter, Queue: s.Queue, Lease: s.Lease,
			Namespaces: s.Namespaces, Conditions: s.Conditions(), Tasks: s.Tasks, StartShards: s.StartShards,
		})
	}
}

func newExecutorRole(s *sidecar.Sidecar) (sidecar.Role, error) {
	functionPods, err := executor.New(executor.Dependencies{
		Pod: s.Pod, Serving: s.Serving, Env: s.Fission.Env,
		Live: s.Live, Client: s.Client, Config: s.Config, Reporter: s.Reporter, Lease: s.Lease, Namespaces: s.Namespaces, Tasks: s.Tasks,
	})
	if err != nil {
		return sidecar.Role{}, err
	}
	if s.Serving == fission.ByTenants {
		refresher := &tenancy.Refresher{Config: s.Config, Namespaces: s.Namespaces, Lease: s.Lease, Reporter: s.Reporter}
		if err := refresher.Start(s.Tasks); err != nil {
			return sidecar.Role{}, err
		}
		suspender := &tenancy.Suspender{
			Client: s.Client, Namespaces: s.Namespaces, Lease: s.Lease, Packages: functionPods.Packages, Deployments: functionPods.Deployments, Pods: functionPods.Pods,
		}
		suspender.Start(s.Tasks)
	}
	return onboarding.New(onboarding.Dependencies{
		FissionNamespace: s.Pod.Namespace, Env: s.Fission.Getenv, Serving: s.Serving, Unsupported: s.Unsupported, Executor: functionPods,
		Live: s.Live, Client: s.Client, Config: s.Config, Reporter: s.Reporter, Queue: s.Queue, Lease: s.Lease,
		Namespaces: s.Namespaces, Install: s.Install, Conditions: s.Conditions(), Tasks: s.Tasks,
	})
}

// serveFilter returns nil unless the Fission container sees only the namespaces of a View.
func serveFilter(s *sidecar.Sidecar, front fronting) (view *tenancy.View, err error) {
	if !front.api {
		return nil, nil //nolint:nilnil // Most sidecars have no View.
	}
	if s.Serving == fission.ByTenants {
		if view, err = tenancy.NewView(s.Config, s.Namespaces); err != nil {
			return nil, err
		}
		view.OnChange(s.Queue.Add)
		s.Tasks.Watch(view)
	}
	// The Fission container's writes do not depend on this sidecar's Lease.
	return view, tenancy.ServeFilter(s.Tasks, s.UnfencedConfig, s.Component, view)
}
