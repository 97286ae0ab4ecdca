package fission

import (
	"fmt"
	"strings"
)

// Reference is how a Function names its Environment or its Package. Fission does not fill in an empty namespace.
type Reference struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Inventory says which objects exist. If the caller cannot read a namespace, it should report that its objects exist.
type Inventory struct {
	HasEnvironment func(Reference) bool
	HasPackage     func(Reference) bool
}

// Pools says from which namespaces a poolmgr Function can use Environments.
type Pools int

const (
	// OwnPools is for a namespace that nswatcher's executor serves.
	OwnPools Pools = iota
	// OwnPoolsOnceMigrated is for a static namespace that it will serve later.
	OwnPoolsOnceMigrated
	// SharedPools is for an install in which Fission's own executor serves all namespaces.
	SharedPools
)

// WhyCannotRun gives the cause and the fix of each reference that keeps a Function from running.
// It is empty if there is none.
func WhyCannotRun(function *Function, inventory Inventory, pools Pools) string {
	spec := function.Spec
	if spec.Unreadable != "" {
		return fmt.Sprintf("Function %s cannot run: %s.", function.Name, spec.Unreadable)
	}
	if spec.Invoke.Execution.ExecutorType == ContainerExecutor {
		return "" // It runs its own image, and Fission reads neither reference.
	}
	environment := whyMissing(function, Environments.Name, "spec.environment", spec.Environment, inventory.HasEnvironment)
	if home := spec.Environment.Namespace; spec.IsPooled() && home != "" && home != function.Namespace {
		// Creating the Environment in the other namespace would not help, so this message replaces the one from whyMissing.
		if pools == OwnPools || (pools == OwnPoolsOnceMigrated && environment != "") {
			environment = fmt.Sprintf("Function %s cannot run: %s", function.Name, foreignPool(function))
		} else if pools == OwnPoolsOnceMigrated {
			environment = fmt.Sprintf("Function %s will stop running when its namespace leaves Fission's own list: %s", function.Name, foreignPool(function))
		}
	}
	code := whyMissing(function, PackageNames.Name, "spec.package.packageref", spec.Package.Reference.Reference, inventory.HasPackage)
	return strings.TrimSpace(environment + " " + code)
}

func foreignPool(function *Function) string {
	return fmt.Sprintf("its Environment %s is in namespace %s, and a poolmgr Function in a managed namespace can use only that namespace's Environments. Create the Environment in %s and name it in spec.environment.",
		function.Spec.Environment.Name, function.Spec.Environment.Namespace, function.Namespace)
}

func whyMissing(function *Function, kind, field string, reference Reference, exists func(Reference) bool) string {
	switch {
	case reference.Name == "":
		return fmt.Sprintf("Function %s cannot run: it names no %s. Set the name and the namespace in %s.", function.Name, kind, field)
	case reference.Namespace == "":
		return fmt.Sprintf("Function %s cannot run: it names its %s %s without a namespace. Set %s.namespace to %s.",
			function.Name, kind, reference.Name, field, function.Namespace)
	case !exists(reference):
		return fmt.Sprintf("Function %s cannot run: its %s %s does not exist in namespace %s. Create it, or correct %s.",
			function.Name, kind, reference.Name, reference.Namespace, field)
	default:
		return ""
	}
}
