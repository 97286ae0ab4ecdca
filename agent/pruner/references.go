package pruner

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"nswatcher/internal/fission"
)

// A Package can carry half a megabyte of code, so pages are small.
const pageSize = 25

type packageSpec struct {
	Source     archive `json:"source"`
	Deployment archive `json:"deployment"`
}

type archive struct {
	URL string `json:"url"`
}

var packages = fission.Kind[packageSpec]{Name: "Package", Resource: "packages"}

// archiveName is the UUID that Fission names an upload by, whatever the store.
type archiveName string

var (
	uuidPattern   = regexp.MustCompile(`[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	escapePattern = regexp.MustCompile(`%[0-9a-fA-F]{2}`)
)

// referencedArchives finds every UUID in the two URLs. Reading only the "id" parameter would miss
// the CLI's uploads to S3, whose URL has the id as its path. The URLs are not parsed, so one
// tenant's malformed URL cannot block pruning for everyone.
func (p packageSpec) referencedArchives() []archiveName {
	raw := p.Source.URL + " " + p.Deployment.URL
	unescaped := escapePattern.ReplaceAllStringFunc(raw, func(escape string) string {
		character, _ := url.PathUnescape(escape)
		return character
	})
	var found []archiveName
	for text := strings.ToLower(raw + " " + unescaped); ; {
		at := uuidPattern.FindStringIndex(text)
		if at == nil {
			return found
		}
		found = append(found, archiveName(text[at[0]:at[1]]))
		text = text[at[0]+1:] // matches may overlap
	}
}

// listReferences reads all Packages in the cluster, or fails. It sets no resourceVersion, so the API server
// answers from its newest state, and the pages form one snapshot.
func listReferences(ctx context.Context, client rest.Interface) (sets.Set[archiveName], error) {
	referenced := sets.New[archiveName]()
	for next := ""; ; {
		request := client.Get().Resource(packages.Resource).Timeout(requestTimeout).Param("limit", strconv.Itoa(pageSize))
		if next != "" {
			request.Param("continue", next)
		}
		var page fission.List[packageSpec]
		if err := request.Do(ctx).Into(&page); err != nil {
			return nil, fmt.Errorf("listing Packages: %w", err)
		}
		if page.ResourceVersion == "" {
			return nil, errors.New("listing Packages: the answer is not a list")
		}
		for i := range page.Items {
			referenced.Insert(page.Items[i].Spec.referencedArchives()...)
		}
		if next = page.Continue; next == "" {
			return referenced, nil
		}
	}
}
