package chart

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/manifest"
)

func TestInjectIsAPostRenderer(t *testing.T) {
	t.Parallel()
	image := "--post-renderer-args=--image=registry.example/nswatcher:1"
	helm4 := manifest.RenderFission(t, "helm", "1.22", "", "--post-renderer=nswatcher", image)
	helm4.Env = manifest.InstallPlugin(t)
	helm3 := manifest.RenderFission(t, "helm3", "1.22", "", "--post-renderer=nswatcher", "--post-renderer-args=inject", image)

	for _, helm := range []lab.Command{helm3, helm4} {
		pods := manifest.Pods(t, helm.Run(t))
		for _, svc := range manifest.Services {
			require.NotNil(t, lab.SidecarOf(pods[svc]), "%s with %s", svc, helm.Args[0])
			require.Len(t, slices.Concat(pods[svc].Spec.InitContainers, pods[svc].Spec.Containers), 3, "%s with %s", svc, helm.Args[0])
			assert.Equal(t, "registry.example/nswatcher:1", pods[svc].Spec.InitContainers[0].Image)
		}
	}
}
