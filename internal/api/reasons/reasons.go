// Package reasons lists the reasons of all conditions and Events. Users' alerts and scripts depend on them,
// so none may change. docs/reference/events.md says what each means.
package reasons

// Onboarding, repair and offboarding.
const (
	NamespaceSeen           = "NamespaceSeen"
	ComponentsBound         = "ComponentsBound"
	AccountsEnsured         = "AccountsEnsured"
	Provisioned             = "Provisioned"
	ServedByHost            = "ServedByHost"
	Ready                   = "Ready"
	Repaired                = "Repaired"
	PodsReplaced            = "PodsReplaced"
	CopiedConditionsRemoved = "CopiedConditionsRemoved"
	Offboarding             = "Offboarding"
	OffboardingPaused       = "OffboardingPaused"
	Offboarded              = "Offboarded"
	WorkloadsLeft           = "WorkloadsLeft"
)

// What keeps a namespace from being provisioned.
const (
	NamespaceProtected = "NamespaceProtected"
	UnsupportedFission = "UnsupportedFission"
	ProvisioningFailed = "ProvisioningFailed"
	RepairContested    = "RepairContested"
	QuotaExceeded      = "QuotaExceeded"
	AdmissionDenied    = "AdmissionDenied"
	WebhookFailed      = "WebhookFailed"
	MissingRight       = "MissingRight"
	ObjectConflict     = "ObjectConflict"
	BindingNotInForce  = "BindingNotInForce"
	APIError           = "APIError"
)

// FissionTenants, on Fission 1.27.
const (
	TenantCreated     = "TenantCreated"
	TenantNotReady    = "TenantNotReady"
	TenantConflict    = "TenantConflict"
	TenantRemoved     = "TenantRemoved"
	TenantHandedOver  = "TenantHandedOver"
	FunctionsReleased = "FunctionsReleased"
	PodsRefreshed     = "PodsRefreshed"
)

// A namespace's routes and triggers.
const (
	TriggerSetRegistered = "TriggerSetRegistered"
	RoutesWithdrawn      = "RoutesWithdrawn"
	RouterNotFronted     = "RouterNotFronted"
	Suspended            = "Suspended"
	Resumed              = "Resumed"
	ConsumersRemoved     = "ConsumersRemoved"
)

// Why an HTTPTrigger is not served, or loses some of its requests.
const (
	InvalidRoute            = "InvalidRoute"
	ReservedPath            = "ReservedPath"
	RouteTooBroad           = "RouteTooBroad"
	RouteOutsideConfinement = "RouteOutsideConfinement"
	TooManyTriggers         = "TooManyTriggers"
	IngressNameTaken        = "IngressNameTaken"
	FunctionNotFound        = "FunctionNotFound"
	RouteConflict           = "RouteConflict"
	RouteOverlap            = "RouteOverlap"
)

// Function pods and shards.
const (
	PodsRefused           = "PodsRefused"
	ImageNotPulled        = "ImageNotPulled"
	WorkloadsRecovered    = "WorkloadsRecovered"
	ShardStarted          = "ShardStarted"
	ShardFailed           = "ShardFailed"
	ShardOverMemoryCap    = "ShardOverMemoryCap"
	MemoryBudgetExhausted = "MemoryBudgetExhausted"
)

// Why a function does not start, or has lost a pod.
const (
	InvalidSpec       = "InvalidSpec"
	InputMissing      = "InputMissing"
	PackageNotBuilt   = "PackageNotBuilt"
	FetchFailed       = "FetchFailed"
	FunctionNotLoaded = "FunctionNotLoaded"
	PodNotReached     = "PodNotReached"
	RuntimeExited     = "RuntimeExited"
	FailureCleared    = "FailureCleared"
)

// The builds of a Package.
const (
	BuildRequested = "BuildRequested"
	BuildFailed    = "BuildFailed"
)

// What goes wrong with the ticks of a TimeTrigger.
const (
	TickFailed  = "TickFailed"
	TicksMissed = "TicksMissed"
)

// Mistakes in a namespace's labels, annotations or objects.
const (
	LabelIgnored      = "LabelIgnored"
	AnnotationRefused = "AnnotationRefused"
	AnnotationIgnored = "AnnotationIgnored"
	NotServed         = "NotServed"
)

// The sidecars and their settings.
const (
	SidecarSilent      = "SidecarSilent"
	SidecarLacksRights = "SidecarLacksRights"
	SidecarsRecovered  = "SidecarsRecovered"
	RightsRestored     = "RightsRestored"
	UntestedFission    = "UntestedFission"
	SettingsIgnored    = "SettingsIgnored"
	SettingsRefused    = "SettingsRefused"
)

// Fission's pods.
const (
	RolledForInjection       = "RolledForInjection"
	InjectionRefused         = "InjectionRefused"
	VolumeReleased           = "VolumeReleased"
	ArchivesNotPersistent    = "ArchivesNotPersistent"
	FissionPrunerRunning     = "FissionPrunerRunning"
	FissionPrunerStopped     = "FissionPrunerStopped"
	NetworkPoliciesWithdrawn = "NetworkPoliciesWithdrawn"
)

// The conditions that hold data for programs.
const (
	Recorded        = "Recorded"
	Traced          = "Traced"
	TriggersRefused = "TriggersRefused"
)
