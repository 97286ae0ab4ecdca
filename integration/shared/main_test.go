// Package shared holds the tests that keep to namespaces of their own, and so run side by side on the default install.
package shared

import (
	"testing"

	"nswatcher/integration/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
