package fission

import (
	"net/url"
	"regexp"
	"strings"
)

// ArchiveURLs is the part of a Package that refers to the storage service.
type ArchiveURLs struct {
	Source     archive `json:"source"`
	Deployment archive `json:"deployment"`
}

type archive struct {
	URL string `json:"url"`
}

// PackageArchives reads only where Packages keep their archives.
var PackageArchives = Kind[ArchiveURLs]{Name: "Package", Resource: "packages"}

// ArchiveName is the UUID that Fission names an upload by, whatever the store.
type ArchiveName string

// Names finds every UUID in the two URLs. Reading only the "id" parameter would miss
// the CLI's uploads to S3, whose URL has the id as its path. The URLs are not parsed, so one
// tenant's malformed URL cannot block pruning for everyone.
func (p ArchiveURLs) Names() []ArchiveName {
	raw := p.Source.URL + " " + p.Deployment.URL
	unescaped := escapePattern.ReplaceAllStringFunc(raw, func(escape string) string {
		character, _ := url.PathUnescape(escape)
		return character
	})
	var found []ArchiveName
	for text := strings.ToLower(raw + " " + unescaped); ; {
		at := uuidPattern.FindStringIndex(text)
		if at == nil {
			return found
		}
		found = append(found, ArchiveName(text[at[0]:at[1]]))
		text = text[at[0]+1:] // matches may overlap
	}
}

var (
	uuidPattern   = regexp.MustCompile(`[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	escapePattern = regexp.MustCompile(`%[0-9a-fA-F]{2}`)
)
