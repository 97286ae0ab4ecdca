package fission

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const someName = "0b7e2a52-5f3c-4d0e-9a11-6c2f8d4e7a90"

func TestEveryWayToNameAnArchiveCounts(t *testing.T) {
	for name, link := range map[string]string{
		"local store":       "http://storagesvc.fission/v1/archive?id=%2Ffission%2Ffission-functions%2F" + someName,
		"a tenant's folder": "http://storagesvc.fission/v1/archive?id=%2Ffission%2Ffission-functions%2F_tenant_%2Fa%2F" + someName,
		"the CLI on S3":     "https://bucket.s3.amazonaws.com/archives/" + someName,
		"malformed":         "http://[storage/%zz;?id=" + someName,
		"escaped hyphens":   "?id=" + strings.ReplaceAll(someName, "-", "%2D"),
		"after a near miss": "aaaaaaaa-aaaa-aaaa-aaaa-aaaa" + someName,
	} {
		assert.Contains(t, ArchiveURLs{Source: archive{URL: link}}.Names(), ArchiveName(someName), name)
		assert.Contains(t, ArchiveURLs{Deployment: archive{URL: link}}.Names(), ArchiveName(someName), name)
	}
	assert.Empty(t, ArchiveURLs{Source: archive{URL: "https://example.com/code.zip"}}.Names())
}

func TestWhateverTheStorageServiceWouldServeIsMentioned(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.String().Draw(t, "folder") + "/" + someName
		var escaped strings.Builder
		for _, b := range []byte(id) {
			spellings := []string{url.QueryEscape(string([]byte{b})), fmt.Sprintf("%%%02x", b), fmt.Sprintf("%%%02X", b)}
			escaped.WriteString(rapid.SampledFrom(spellings).Draw(t, "spelling"))
		}
		query, err := url.ParseQuery("id=" + escaped.String())
		require.NoError(t, err)
		require.Equal(t, id, query.Get("id"))
		assert.Contains(t, ArchiveURLs{Source: archive{URL: "http://storage/v1/archive?id=" + escaped.String()}}.Names(), ArchiveName(someName))
	})
}
