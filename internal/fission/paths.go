package fission

// FunctionPath is the prefix of the URL path at which time, watch and message queue triggers call a function.
const FunctionPath = "/fission-function/"

// PathOfFunction returns the URL path that calls a function directly. Fission leaves the namespace "default" out of it.
func PathOfFunction(namespace, name string) string {
	if namespace == "default" {
		return FunctionPath + name
	}
	return FunctionPath + namespace + "/" + name
}

// Path is the template that Fission routes by: a prefix overrides the relative URL.
func (s HTTPTriggerSpec) Path() string {
	if s.Prefix != "" {
		return s.Prefix
	}
	return s.RelativeURL
}

// The types of a FunctionReference.
const (
	ByName    = "name"
	ByWeights = "function-weights"
)
