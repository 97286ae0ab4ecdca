package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// matches calls found with each match of pattern's group, in each file whose name ends so.
func matches(t *testing.T, suffix, pattern string, found func(file, match string)) {
	t.Helper()
	repository, compiled, count := os.DirFS("."), regexp.MustCompile(pattern), 0
	require.NoError(t, fs.WalkDir(repository, ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.HasSuffix(file, suffix) {
			return err
		}
		text, err := fs.ReadFile(repository, file)
		for _, match := range compiled.FindAllSubmatch(text, -1) {
			found(file, string(match[1]))
			count++
		}
		return err
	}))
	require.Positive(t, count)
}

func TestEveryReasonIsDocumented(t *testing.T) {
	page, err := os.ReadFile("docs/reference/events.md")
	require.NoError(t, err)
	matches(t, "reasons.go", `= "(\w+)"`, func(_, reason string) {
		assert.True(t, strings.Contains(string(page), "`"+reason+"`"), "docs/reference/events.md lacks %s", reason)
	})
}

func TestLinksBetweenPagesLeadSomewhere(t *testing.T) {
	matches(t, ".md", `\]\(([^):#]+)[#)]`, func(file, target string) {
		_, err := os.Stat(path.Join(path.Dir(file), target))
		assert.NoError(t, err, "a link in %s", file)
	})
}
