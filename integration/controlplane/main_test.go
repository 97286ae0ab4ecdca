// Package controlplane tests RBAC, admission policies, repair, copies and conditions on a real API server.
// There is no kubelet and no Fission: the executor's and the router's sidecars run as plain processes.
package controlplane

import (
	"testing"

	"nswatcher/integration/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
