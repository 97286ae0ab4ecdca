package pruner

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"nswatcher/internal/fission"
)

// A Package can carry half a megabyte of code, so pages are small.
const pageSize = 25

// listReferences reads all Packages in the cluster, or fails. It sets no resourceVersion, so the API server
// answers from its newest state, and the pages form one snapshot.
func listReferences(ctx context.Context, client rest.Interface) (sets.Set[fission.ArchiveName], error) {
	referenced := sets.New[fission.ArchiveName]()
	for next := ""; ; {
		request := client.Get().Resource(fission.PackageArchives.Resource).Timeout(requestTimeout).Param("limit", strconv.Itoa(pageSize))
		if next != "" {
			request.Param("continue", next)
		}
		var page fission.List[fission.ArchiveURLs]
		if err := request.Do(ctx).Into(&page); err != nil {
			return nil, fmt.Errorf("listing Packages: %w", err)
		}
		if page.ResourceVersion == "" {
			return nil, errors.New("listing Packages: the answer is not a list")
		}
		for i := range page.Items {
			referenced.Insert(page.Items[i].Spec.Names()...)
		}
		if next = page.Continue; next == "" {
			return referenced, nil
		}
	}
}
