package fission

// Fission's labels on the pods and Deployments of functions. Its CLI and its log shipper select by them.
const (
	ExecutorTypeLabel         = "executorType"
	FunctionNameLabel         = "functionName"
	FunctionNamespaceLabel    = "functionNamespace"
	EnvironmentNamespaceLabel = "environmentNamespace"
	// PooledLabel is "true" on a pod that waits in its pool, and "false" once it has a function.
	PooledLabel          = "managed"
	FunctionUIDLabel     = "functionUid"
	EnvironmentNameLabel = "environmentName"
	EnvironmentUIDLabel  = "environmentUid"
)

// These selectors match the objects that Fission's executor and builder manager create.
const (
	FunctionSelector = ExecutorTypeLabel + " in (poolmgr,newdeploy,container)"
	BuilderSelector  = "owner=buildermgr,envName"
)

// InstanceAnnotation names the executor that made an object. A starting executor of Fission's deletes the objects of all others.
const InstanceAnnotation = "executorInstanceId"

// The ports of a function's pod.
const (
	FetcherPort = 8000
	RuntimePort = 8888
)
