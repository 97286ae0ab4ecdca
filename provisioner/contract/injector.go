package contract

import "nswatcher/internal/api/names"

// InjectorFeature is a part of the injector's work that a Helm value can turn off, along with its permissions.
type InjectorFeature string

// The features.
const (
	// InjectorCore is always on.
	InjectorCore InjectorFeature = "core"
	// InjectorWebhook follows injector.webhook.enabled.
	InjectorWebhook InjectorFeature = "webhook"
	// InjectorRolling also needs injector.rollFission.
	InjectorRolling InjectorFeature = "rolling"
)

// OfInjector lists the permissions that a feature of the injector needs.
func OfInjector(feature InjectorFeature) Rules {
	const (
		staleReady = "FissionReady stays True when a sidecar stops, and a sidecar's missing permissions are not shown in any condition"
		notRolled  = "Fission's pods are not rolled when nswatcher is installed or upgraded"
		noCert     = "the webhook's certificate is not created or renewed, so Fission's pods cannot be created"
		stalled    = "a rollout of the storage service can wait for its volume for ever"
	)
	return map[InjectorFeature]Rules{
		InjectorCore: {
			{Scope: Cluster, Verbs: "list watch", Resources: "namespaces", Reason: "see which namespaces are labelled", Symptom: staleReady},
			{Scope: Cluster, Verbs: "patch", Resources: "namespaces/status", Reason: "report a sidecar that has stopped renewing its Lease", Symptom: staleReady},
			{Scope: Cluster, Verbs: "create patch", Resources: "events", Reason: "record Events", Symptom: "its Events are lost"},
			{Scope: Cluster, Verbs: "list watch",
				Resources: "timetriggers.fission.io kuberneteswatchtriggers.fission.io messagequeuetriggers.fission.io canaryconfigs.fission.io environments.fission.io",
				Reason:    "see which components each namespace needs", Symptom: "an object that nothing will serve gets no Warning"},
			{Scope: FissionNamespace, Verbs: "list watch", Resources: "deployments.apps daemonsets.apps", Reason: "see which components are installed", Symptom: notRolled},
			{Scope: FissionNamespace, Verbs: "get list watch", Resources: "pods", Reason: "see whether the sidecars in Fission's pods are up to date", Symptom: notRolled},
			{Scope: FissionNamespace, Verbs: "list watch patch", Resources: "configmaps", Names: []string{names.Product},
				Reason: "watch the settings, and keep a copy of the last good ones", Symptom: "a new injector pod never becomes ready"},
			{Scope: FissionNamespace, Verbs: "list watch", Resources: "leases.coordination.k8s.io", Reason: "see whether the sidecars are alive", Symptom: staleReady},
			{Scope: FissionNamespace, Verbs: "get create update", Resources: "leases.coordination.k8s.io", Names: []string{names.Injector}, Reason: "elect a leader", Symptom: staleReady},
		},
		InjectorWebhook: {
			{Scope: Cluster, Verbs: "get list watch update", Resources: "mutatingwebhookconfigurations.admissionregistration.k8s.io", Names: []string{names.Injector},
				Reason: "publish the certificate", Symptom: noCert},
			{Scope: FissionNamespace, Verbs: "create", Resources: "secrets", Reason: "store the certificate; RBAC cannot limit a create by name", Symptom: noCert},
			{Scope: FissionNamespace, Verbs: "get list watch update", Resources: "secrets", Names: []string{names.Injector + "-tls"}, Reason: "renew the certificate", Symptom: noCert},
		},
		InjectorRolling: {
			{Scope: FissionNamespace, Verbs: "create", Resources: "pods", Reason: "submit each new pod as a dry run", Symptom: notRolled},
			{Scope: FissionNamespace, Verbs: "patch", Resources: "deployments.apps daemonsets.apps",
				Names:  []string{"executor", "router", "buildermgr", "timer", "kubewatcher", "mqtrigger-kafka", "mqtrigger-keda", "canaryconfig", "storagesvc"},
				Reason: "roll Fission's pods", Symptom: notRolled},
			{Scope: FissionNamespace, Verbs: "get", Resources: "persistentvolumeclaims", Reason: "see whether two storage pods can share their volume", Symptom: stalled},
			{Scope: FissionNamespace, Verbs: "patch", Resources: "replicasets.apps/scale", Reason: "stop an old storage pod that holds the volume", Symptom: stalled},
		},
	}[feature]
}
