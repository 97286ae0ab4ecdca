// Package fission127 holds the tests that need Fission 1.27.
package fission127

import (
	"testing"

	"nswatcher/integration/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
