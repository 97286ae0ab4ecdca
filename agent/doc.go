// Package agent is the sidecar: run.go builds a sidecar.Sidecar, roles.go picks the role for its pod, and Run runs it.
// This comment is a map of the code. docs/architecture.md explains the design.
//
// One binary holds three programs, which never import each other: the sidecar (agent), the injector
// (internal/injector) and the commands (internal/cli). They share queue, provisioner, routerbridge and the rest of internal.
//
// # The way of a label
//
//  1. internal/lifecycle sees the Namespace, works out that it is Managed, and adds it to the queue.
//  2. In the executor's pod, agent/onboarding has provisioner create what provisioner/contract lists,
//     lets agent/executor run its function pods, and sets FissionProvisioned.
//  3. In the router's pod, agent/router adds its triggers to routerbridge/routes, and sets FissionRouted and FissionReady.
//  4. In the timer's pod, agent/timer fires its TimeTriggers.
//  5. In the other pods, agent/worker starts a shard if the namespace has builds, canaries or other triggers.
//     agent/builds decides when a Package needs a build.
//
// On Fission 1.27, provisioner/fissiontenant has Fission serve the namespace instead, and agent/tenancy closes the gaps.
//
// # The way of a call
//
//  1. routerbridge accepts it, and asks routerbridge/routes whose it is. What matches no function goes to the Fission container.
//  2. routerbridge/invoker authenticates it, and borrows the function's address through routerbridge/executorclient.
//  3. If that has none at hand, it asks agent/executor, whose ledger finds a free slot or has a pod specialized.
//     For a static function, routerbridge/fissionexecutor asks Fission's own executor instead.
//  4. routerbridge/invoker sends the request there.
package agent
