package shared

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
)

func TestPrunerKeepsWhatAnyPackageNeeds(t *testing.T) {
	lab.Parallel(t)
	unbuilt := cli.ForArchives(t, lab.Managed(t))
	_, source := unbuilt.CreateLargeFunction()
	name := strings.TrimSpace(lab.Run(t, "kubectl", "get", "packages", "-n", unbuilt.Name, "-o", "name"))
	lab.Run(t, "kubectl", "patch", name, "-n", unbuilt.Name, "--type", "json", "-p", `[{"op":"move","from":"/spec/deployment","path":"/spec/source"}]`)

	cli.CheckPruning(t)

	assert.Contains(t, unbuilt.Run("archive", "list"), source, "an archive that is only a Package's source")
}
