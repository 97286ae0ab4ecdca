// Package integration tests nswatcher as a black box, on a real cluster with stock Fission. Run it with ./run.
package integration

import (
	"testing"

	"nswatcher/integration/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
