// Package helm holds the tests that install, upgrade or uninstall Fission or nswatcher.
package helm

import (
	"testing"

	"nswatcher/integration/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
