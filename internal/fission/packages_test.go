package fission

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"nswatcher/internal/mirror"
)

// codeOf reads a Package as a Function does that names it with the resourceVersion.
func codeOf(t *testing.T, deployment, build, resourceVersion string) Code {
	t.Helper()
	list := &List[PackageSpec]{}
	require.NoError(t, json.Unmarshal(fmt.Appendf(nil,
		`{"items":[{"metadata":{"namespace":"team","name":"code"},"spec":{"deployment":%s},"status":{"buildstatus":%q}}]}`, deployment, build), list))
	packages := PackageWatch{needWatch[PackageSpec]{Mirror: mirror.New(&cache.ListWatch{
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) { return list, nil },
		WatchFuncWithContext: func(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
			if options.SendInitialEvents != nil {
				return nil, errors.ErrUnsupported
			}
			return watch.NewFake(), nil
		},
	}, &Object[PackageSpec]{}, nil)}}
	go packages.Run(t.Context())
	require.True(t, packages.AwaitSync(t.Context()))
	_, found := packages.Code(PackageReference{Reference: Reference{Namespace: "other", Name: "code"}})
	require.False(t, found)
	code, found := packages.Code(PackageReference{Reference: Reference{Namespace: "team", Name: "code"}, ResourceVersion: resourceVersion})
	require.True(t, found)
	return code
}

func TestAPackagesDigestFollowsItsCode(t *testing.T) {
	const unverified = `{"url":"archive"}`
	digests := sets.New[string]()
	for _, deployment := range []string{
		`{"literal":"b25l"}`, `{"literal":"dHdv"}`, `{"url":"archive","checksum":{"sum":"1"}}`, `{"url":"archive","checksum":{"sum":"2"}}`, unverified, `"malformed"`,
	} {
		digest := codeOf(t, deployment, "none", "1").Digest
		assert.NotContains(t, digests, digest, deployment)
		digests.Insert(digest)
		assert.Equal(t, deployment == unverified, digest != codeOf(t, deployment, "none", "2").Digest, deployment)
	}
}

func TestAPackageHasCodeOnlyOnceItIsBuilt(t *testing.T) {
	for build, want := range map[string]string{"": "pending", "running": "running", "failed": "failed", "succeeded": "", "none": ""} {
		assert.Equal(t, want, codeOf(t, `{}`, build, "").Build, build)
	}
}
