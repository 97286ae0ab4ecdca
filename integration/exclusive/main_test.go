// Package exclusive holds the tests that need the default install to themselves, because they break it or change its settings.
package exclusive

import (
	"testing"

	"nswatcher/integration/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
