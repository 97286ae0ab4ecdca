package contract

import (
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

// componentRules is based on the API calls in Fission's source, which need less than Fission's chart grants.
// A shard uses its sidecar's ServiceAccount, so cluster-wide permissions are not repeated for the scope Tenant.
var componentRules = map[fission.Component]Rules{
	fission.Executor: {
		watches("functions.fission.io environments.fission.io", noFunctions),
		{Scope: Cluster, Verbs: "list watch", Resources: "pods",
			Reason: "follow function pods, and know which routers run", Symptom: noFunctions},
		{Scope: Cluster, Verbs: "list watch", Resources: "deployments.apps",
			Reason: "follow pools and functions, and see which of Fission's components are installed", Symptom: noFunctions},
		{Scope: Cluster, Verbs: "list watch", Resources: "services",
			Reason: "repair and remove those of functions", Symptom: noFunctions},
		{Scope: Cluster, Verbs: "list watch", Resources: "horizontalpodautoscalers.autoscaling",
			Reason: "repair and remove those of functions", Symptom: noFunctions},
		{Scope: Cluster, Verbs: "list watch", Resources: "packages.fission.io",
			Reason: "replace a function's pods when its code changes, and bind the builder manager where it is needed", Symptom: noFunctions},
		{Scope: Cluster, Verbs: "list watch",
			Resources: "timetriggers.fission.io kuberneteswatchtriggers.fission.io messagequeuetriggers.fission.io canaryconfigs.fission.io",
			Reason:    "bind the other components in the namespaces that need them", Symptom: "triggers or canaries wait for ever in a namespace that had none before"},
		{Scope: Cluster, Verbs: "create", Resources: "tokenreviews.authentication.k8s.io", Only: fission.BySidecars,
			Reason: "lend function pods only to routers", Symptom: "calls through a new router pod wait until their timeout"},
		readsNamespaces,
		{Scope: Tenant, Verbs: "get", Resources: "functions.fission.io environments.fission.io",
			Reason: "let Fission's own executor start a function, where it serves the namespace", Symptom: "cold starts fail with HTTP 500"},
		{Scope: Tenant, Verbs: "get", Resources: "packages.fission.io", Reason: "be allowed to grant this to the fetcher and the builder", Symptom: notDelegable},
		{Scope: Tenant, Verbs: "get", Resources: "pods", Reason: "be allowed to grant this to the fetcher", Symptom: notDelegable},
		{Scope: Tenant, Verbs: "get", Resources: "configmaps secrets", Reason: "be allowed to grant this to the fetcher and the builder", Symptom: notDelegable},
		{Scope: Tenant, Verbs: "list watch", Resources: "configmaps secrets",
			Reason: "replace a function's pods when one changes", Symptom: "functions that reference one do not start"},
		{Scope: Tenant, Verbs: "patch delete", Resources: "pods",
			Reason: "specialize and reap pool pods", Symptom: "poolmgr functions fail with HTTP 500, or idle pods stay"},
		{Scope: Tenant, Verbs: "get create update patch delete", Resources: "deployments.apps",
			Reason: "run pools and functions", Symptom: "function pods are not created, updated or removed"},
		{Scope: Tenant, Verbs: "update", Resources: "deployments.apps/scale",
			Reason: "scale functions to and from zero", Symptom: "newdeploy and container functions do not wake or go idle"},
		{Scope: Tenant, Verbs: "get create update delete", Resources: "services",
			Reason: "give functions an address", Symptom: "newdeploy and container functions fail with HTTP 500"},
		{Scope: Tenant, Verbs: "get create update delete", Resources: "horizontalpodautoscalers.autoscaling",
			Reason: "autoscale functions", Symptom: "newdeploy and container functions are not scaled, or leave autoscalers behind"},
		{Scope: Tenant, Verbs: "list watch", Resources: "replicasets.apps", Only: fission.ProvisionOnly, Reason: forOwnExecutor, Symptom: ownExecutorFails},
		{Scope: Tenant, Verbs: "list watch", Resources: "events", Only: fission.ProvisionOnly, Reason: forOwnExecutor, Symptom: ownExecutorFails},
		{Scope: Tenant, Verbs: "list", Resources: "pods.metrics.k8s.io", Only: fission.ProvisionOnly, Reason: forOwnExecutor, Symptom: "busy pool pods keep getting calls"},
	},
	fission.Router: {
		watches("httptriggers.fission.io functions.fission.io", "triggers in labelled namespaces answer HTTP 404"),
		{Scope: FissionNamespace, Verbs: "list watch", Resources: "leases.coordination.k8s.io",
			Reason: "find the pod that leads the executor, and refuse calls from replaced timers", Symptom: "a new router pod never loads its routes"},
		{Scope: FissionNamespace, Verbs: "list watch", Resources: "configmaps",
			Reason: "watch nswatcher's settings, and read since when each trigger has had its route", Symptom: "a new router pod never loads its routes"},
		{Scope: FissionNamespace, Verbs: "create update delete", Resources: "configmaps", Only: fission.BySidecars,
			Reason: "record since when each trigger has had its route", Symptom: "a router restart can give an edited trigger's requests to another namespace"},
		readsNamespaces,
	},
	fission.BuilderMgr: {
		watches("environments.fission.io packages.fission.io", noBuilds),
		listsFunctionsAtStart,
		{Scope: Tenant, Verbs: "get", Resources: "environments.fission.io", Reason: "find a package's builder", Symptom: noBuilds},
		{Scope: Tenant, Verbs: "update", Resources: "packages.fission.io functions.fission.io",
			Reason: "record a build's result, and point functions at it", Symptom: noBuilds},
		{Scope: Tenant, Verbs: "patch", Resources: "packages.fission.io", Only: fission.BySidecars,
			Reason: "have a changed source built, and restart an interrupted build", Symptom: "functions keep their old code, or a build stays running"},
		{Scope: Tenant, Verbs: "list watch", Resources: "pods", Reason: "wait for the builder's pod", Symptom: noBuilds},
		{Scope: Tenant, Verbs: "list create delete", Resources: "deployments.apps", Reason: "run builders", Symptom: noBuilders},
		{Scope: Tenant, Verbs: "list create delete", Resources: "services", Reason: "give builders an address", Symptom: noBuilders},
	},
	fission.Timer: {
		watches("timetriggers.fission.io", "time triggers never fire"),
		{Scope: FissionNamespace, Verbs: "get create patch", Resources: "leases.coordination.k8s.io", Names: []string{names.TicksLease}, Only: fission.BySidecars,
			Reason: "record which ticks it has sent", Symptom: "a restart of the timer loses or repeats ticks"},
	},
	fission.KubeWatcher: {
		watches("kuberneteswatchtriggers.fission.io", "watch triggers never fire"),
		listsFunctionsAtStart,
		{Scope: Tenant, Verbs: "watch", Resources: "pods services replicationcontrollers",
			Reason: "watch the kinds that a watch trigger supports", Symptom: "watch triggers on that kind never fire"},
		{Scope: Tenant, Verbs: "watch", Resources: "jobs.batch",
			Reason: "watch the kinds that a watch trigger supports", Symptom: "watch triggers on that kind never fire"},
	},
	fission.Kafka: {
		watches("messagequeuetriggers.fission.io", "Kafka triggers never fire"),
		listsFunctionsAtStart,
	},
	fission.KEDA: {
		watches("messagequeuetriggers.fission.io", noConnector),
		listsFunctionsAtStart,
		{Scope: Tenant, Verbs: "get", Resources: "secrets", Reason: "read the Secret that a trigger references", Symptom: "KEDA triggers with a Secret get no connector"},
		{Scope: Tenant, Verbs: "list create update delete", Resources: "deployments.apps", Reason: "run connectors", Symptom: noConnector},
		{Scope: Tenant, Verbs: "get list create update delete", Resources: "scaledobjects.keda.sh triggerauthentications.keda.sh",
			Reason: "have KEDA scale the connectors", Symptom: noConnector},
		{Scope: FissionNamespace, Verbs: "list watch", Resources: "pods",
			Reason: "stop the connectors while a router has no sidecar", Symptom: noConnector},
	},
	fission.Canary: {
		watches("canaryconfigs.fission.io", noCanary),
		{Scope: Tenant, Verbs: "get update", Resources: "canaryconfigs.fission.io httptriggers.fission.io",
			Reason: "shift a trigger's weights, and record the outcome", Symptom: noCanary},
	},
	fission.Storage: {
		{Scope: Cluster, Verbs: "list watch", Resources: "packages.fission.io",
			Reason: "know every archive that is in use", Symptom: "no archive is pruned, so storage fills up"},
	},
}

const (
	noFunctions      = "functions are not served"
	forOwnExecutor   = "support a build of Fission whose own executor serves the namespace"
	ownExecutorFails = "that executor does not start, or keeps outdated pods"
	noBuilds         = "source packages stay pending, or their builds fail"
	noBuilders       = "builders are not created or not removed"
	noConnector      = "KEDA triggers get no connector, or leave theirs behind"
	noCanary         = "canaries never shift traffic"
)

var (
	listsFunctionsAtStart = Rule{Scope: Tenant, Verbs: "list", Resources: "functions.fission.io",
		Reason: "Fission lists them as it starts", Symptom: "its shards never start"}
	readsNamespaces = Rule{Scope: Cluster, Verbs: "get", Resources: "namespaces", Only: fission.ProvisionOnly,
		Reason: "support a build of Fission that watches namespaces itself", Symptom: "Fission does not start serving a labelled namespace"}
)

func watches(resources, symptom string) Rule {
	return Rule{Scope: Cluster, Verbs: "list watch", Resources: resources, Reason: "see which namespaces have these objects, and serve them", Symptom: symptom}
}
