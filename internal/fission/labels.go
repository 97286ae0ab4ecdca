package fission

// Fission's labels on the pods and Deployments of functions. Its CLI and its log shipper select by them.
const (
	ExecutorTypeLabel    = "executorType"
	FunctionNameLabel    = "functionName"
	FunctionUIDLabel     = "functionUid"
	EnvironmentNameLabel = "environmentName"
	EnvironmentUIDLabel  = "environmentUid"
)

// These selectors match the objects that Fission's executor and builder manager create.
const (
	FunctionSelector = ExecutorTypeLabel + " in (poolmgr,newdeploy,container)"
	BuilderSelector  = "owner=buildermgr,envName"
)
