package lab

import (
	"regexp"
	"strings"
	"testing"
)

var (
	subheading = regexp.MustCompile(`\n##+ `)
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
)

// Scripts returns the shell commands of a page of the manual by their heading, after localize has put in the test's names.
func Scripts(t testing.TB, page string, localize func(string) string) map[string]string {
	t.Helper()
	scripts := map[string]string{}
	for _, section := range subheading.Split(localize(ReadFile(t, Path("docs/"+page))), -1) {
		heading, _, _ := strings.Cut(strings.TrimPrefix(section, "# "), "\n")
		for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
			scripts[heading] += block[1]
		}
	}
	return scripts
}
