package injector

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/injector/netpolicy"
	"nswatcher/internal/injector/unserved"
	"nswatcher/internal/injector/watchdog"
	"nswatcher/internal/lease"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/mirror"
	"nswatcher/internal/notify"
	"nswatcher/internal/report"
	"nswatcher/internal/version"
)

// leader runs the cluster-wide controllers, which must continue while the sidecars are down. They share its caches.
// A replica starts them when it first holds the injector's Lease, and they write only while it does.
type leader struct {
	candidate   *lease.Lease
	elected     notify.Signal
	namespaces  *lifecycle.Namespaces
	install     fission.Install
	needs       []fission.NeedWatch
	controllers []controller
}

type controller interface {
	Register()
	Run(ctx context.Context)
}

// newLeader adds handlers to pods, so it comes before that cache runs.
func (i *injector) newLeader(pods *mirror.Mirror[*corev1.Pod], reporter report.Reporter) (*leader, error) {
	l := &leader{namespaces: lifecycle.NewNamespaces(*i.live.Get(), i.namespace), install: fission.NewInstall(i.client, i.namespace)}
	i.live.Follow(l.namespaces.Configure)
	l.install.OnNamespaceChange(func(string) {
		if env := l.install.Env(fission.Executor); env != nil {
			l.namespaces.SetStatic(env.StaticNamespaces(), env.WorkloadNamespaces())
		}
	})
	for _, kind := range fission.NeedsWithoutPackages {
		watch, err := kind.Watch(i.connection)
		if err != nil {
			return nil, err
		}
		l.needs = append(l.needs, watch)
	}
	l.candidate = lease.New(lease.Options{
		Client: i.client, Namespace: i.namespace, Name: names.Injector, Pod: i.pod,
		Beat: func() heartbeat.Beat { return heartbeat.Beat{PodUID: i.podUID, Version: version.Version} },
		Changed: func() {
			l.elected.Broadcast()
			l.namespaces.Resync()
		},
	})
	isLeader := l.candidate.IsLeader
	l.controllers = []controller{
		&watchdog.Watchdog{
			FissionNamespace: i.namespace, Client: i.client, Live: i.live, Namespaces: l.namespaces, Install: l.install, Pods: pods, Needs: l.needs,
			Reporter: reporter, IsLeader: isLeader,
		},
		&unserved.Reviewer{Client: i.client, Namespaces: l.namespaces, Install: l.install, Needs: l.needs, Reporter: reporter, IsLeader: isLeader},
		&netpolicy.Controller{
			FissionNamespace: i.namespace, Client: i.client, Metadata: i.metadata, Live: i.live, Namespaces: l.namespaces, Pods: pods,
			Reporter: reporter, IsLeader: isLeader,
		},
		&standbyKeeper{injector: i, isLeader: isLeader},
	}
	for _, c := range l.controllers {
		c.Register()
	}
	return l, nil
}

// run returns when ctx has ended and the Lease is released.
func (l *leader) run(ctx context.Context, client kubernetes.Interface, pods mirror.Source) {
	go func() {
		if !l.elected.Await(ctx, l.candidate.IsLeader) {
			return
		}
		namespaces := l.namespaces.Watch(client)
		go namespaces.Run(ctx)
		go l.install.Run(ctx)
		for _, watch := range l.needs {
			go watch.Run(ctx)
		}
		if mirror.AwaitSync(ctx, namespaces, l.install, pods) {
			for _, c := range l.controllers {
				go c.Run(ctx)
			}
		}
	}()
	l.candidate.Run(ctx)
}
