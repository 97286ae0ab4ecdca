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

// mentions finds every UUID anywhere in the two URLs. Reading the "id" parameter alone would lose
// what the CLI uploads to S3, whose URL has the id as its path; and with no parsing to fail, one
// tenant's malformed URL cannot hold up pruning for all.
func (p packageSpec) mentions() []archiveName {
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

// listReferences reads all Packages of all namespaces. Naming no resource version makes the API server
// answer from its newest state, and the pages are one snapshot. It returns all of them or an error.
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
			referenced.Insert(page.Items[i].Spec.mentions()...)
		}
		if next = page.Continue; next == "" {
			return referenced, nil
		}
	}
}
