package fission

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The environment variables from which a Fission process reads its namespaces, only at startup.
const (
	DefaultNamespaceEnv   = "FISSION_DEFAULT_NAMESPACE"
	ResourceNamespacesEnv = "FISSION_RESOURCE_NAMESPACES"
	FunctionNamespaceEnv  = "FISSION_FUNCTION_NAMESPACE"
	BuilderNamespaceEnv   = "FISSION_BUILDER_NAMESPACE"
)

// Getenv reads the environment of a Fission container. An unset variable is empty.
type Getenv func(name string) string

// ContainerEnv reads the literal variables of a container.
func ContainerEnv(container *corev1.Container) Getenv {
	return func(name string) string {
		for _, variable := range slices.Backward(container.Env) {
			if variable.Name == name {
				return variable.Value
			}
		}
		return ""
	}
}

// StaticNamespaces lists the namespaces that the Fission container serves itself.
func (env Getenv) StaticNamespaces() []string {
	static := nonEmpty(append(strings.Split(env(ResourceNamespacesEnv), ","), env(DefaultNamespaceEnv)))
	if len(static) == 0 {
		return []string{corev1.NamespaceDefault}
	}
	return static
}

// WorkloadNamespaces lists the separate namespaces, if any, in which Fission runs the function and builder pods of "default".
func (env Getenv) WorkloadNamespaces() []string {
	return nonEmpty([]string{env(FunctionNamespaceEnv), env(BuilderNamespaceEnv)})
}

func nonEmpty(namespaces []string) []string {
	slices.Sort(namespaces)
	return slices.DeleteFunc(slices.Compact(namespaces), func(name string) bool { return name == "" })
}
