// Package agent is the sidecar's entry point: run.go builds a sidecar.Sidecar, picks the role for its pod and runs it.
// This comment is a map of the code base. docs/architecture.md explains the design.
//
// # One binary, three programs
//
//   - The sidecar (nswatcher agent) runs in each Fission pod. agent/sidecar is its controller framework, built on queue
//     and internal/lease. Its role is agent/executor, router, worker, pruner or, on Fission 1.27, tenancy. agent/shard runs
//     the shards: stock Fission processes that each serve one namespace and reach the API server through agent/shard/apifilter.
//   - The injector (nswatcher injector) is the webhook in internal/injector, which adds the sidecar to a pod with
//     internal/injection. It also runs internal/injector/watchdog, internal/injector/unserved and internal/injector/netpolicy.
//   - The CLI is internal/cli/status, internal/cli/check, internal/cli/smoke, internal/cli/logs, and the offline command in internal/injection.
//
// Imports run one way: main, then agent, then queue, provisioner and routerbridge, then internal.
//
// # The path of a label
//
// Both paths are those of Fission 1.22 with the default settings.
//
//  1. In each active sidecar, a watch updates the Namespace cache in agent/sidecar/namespaces.go, which queues the name.
//  2. A worker in queue/queue.go takes the name, and agent/sidecar/run.go calls the role's Reconcile.
//  3. In the executor's pod, agent/executor/role.go sees that the phase is Managed and calls agent/executor/onboard.go.
//  4. provisioner/ensure.go creates the RoleBindings, ServiceAccounts and Roles, and verifies that they are effective.
//  5. agent/executor/runner.go allows the executor shard to run, which starts it if the namespace needs function pods.
//     agent/executor/onboard.go then sets the Namespace's FissionProvisioned condition.
//  6. In the router's pod, agent/router/routes.go has marked the namespace as managed in routerbridge/table.go since
//     step 2. When agent/router/status.go sees FissionProvisioned, it sets FissionRouted and FissionReady.
//
// # The path of a call
//
//  1. The router's sidecar accepts the request on port 8888 (agent/router/listen.go, routerbridge/server.go).
//  2. routerbridge/bridge.go matches it against the route table. Unless it is for a managed namespace,
//     routerbridge/host.go forwards it to the Fission container, and the path ends here.
//  3. routerbridge/invoker/invoker.go authenticates it and picks the Function, and call.go asks for the function's address.
//  4. routerbridge/executorclient reuses an address that it has (pods.go for poolmgr, otherwise service.go), and the path
//     continues at step 6. If it has none, client.go calls port 8890 of the pod that runs the executor shard.
//  5. There, agent/executor/gateway.go gets the shard from agent/shard/supervisor.go, which starts it if it is asleep.
//     The shard returns the address of a specialized pod or of a Service.
//  6. routerbridge/invoker/call.go proxies the request to that address.
package agent
