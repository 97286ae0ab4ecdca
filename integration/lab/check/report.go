// Package check runs `nswatcher check` and reads its report.
package check

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
)

// Hole is a permission that an account lacks.
type Hole struct {
	Account, Verb, Resource, Scope string
	Names                          []string
}

func (h Hole) String() string {
	return fmt.Sprintf("%s %s %s %v %s", h.Account, h.Verb, h.Resource, h.Names, h.Scope)
}

// Finding is one result of a check.
type Finding struct {
	Check, Status, Message, Symptom, Cure string
	Right                                 *Hole
}

// Report is the command's JSON output and its exit status.
type Report struct {
	Status   string
	Sections []struct{ Findings []Finding }
	ExitCode int `json:"-"`
}

// Run runs the command once, whatever its exit status.
func Run(t *testing.T, args ...string) Report {
	t.Helper()
	result := lab.Try(t, append([]string{"nswatcher", "check", "-o", "json"}, args...)...)
	report := Report{ExitCode: result.ExitCode}
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report), result.Stderr)
	return report
}

// Find keeps the findings of one status, and of one check unless that is empty.
func (r Report) Find(check, status string) []Finding {
	var found []Finding
	for _, section := range r.Sections {
		for _, f := range section.Findings {
			if f.Status == status && (check == "" || f.Check == check) {
				found = append(found, f)
			}
		}
	}
	return found
}

// One requires exactly one such finding whose message holds the text.
func (r Report) One(t *testing.T, check, status, text string) Finding {
	t.Helper()
	found := slices.DeleteFunc(r.Find(check, status), func(f Finding) bool { return !strings.Contains(f.Message, text) })
	require.Len(t, found, 1, "%s findings of %s about %q in %+v", status, check, text, r)
	return found[0]
}

// Holes lists the missing permissions in order.
func (r Report) Holes() []string {
	var holes []string
	for _, f := range r.Find("", "fail") {
		if f.Right != nil {
			holes = append(holes, f.Right.String())
		}
	}
	slices.Sort(holes)
	return holes
}

// Await repeats the check until it has such a finding, because admission takes up new rules a moment later.
func Await(t *testing.T, check, status, text string, args ...string) Finding {
	t.Helper()
	var found []Finding
	lab.Eventually(t, fmt.Sprintf("a %s of %s about %q", status, check, text), func() error {
		report := Run(t, args...)
		if found = slices.DeleteFunc(report.Find(check, status), func(f Finding) bool { return !strings.Contains(f.Message, text) }); len(found) == 0 {
			return fmt.Errorf("the report is %+v", report)
		}
		return nil
	})
	return found[0]
}
