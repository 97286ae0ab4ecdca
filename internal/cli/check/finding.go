package check

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nswatcher/provisioner/contract"
)

type status string

const (
	passed  status = "pass"
	warned  status = "warn"
	unknown status = "unknown"
	failed  status = "fail"
	// skipped marks a check that the user is not expected to have permission for. It does not affect the exit status.
	skipped status = "skip"
)

// finding is one entry in the report. Its JSON form is a public API. Cure holds the fix, and Permission the missing permission.
type finding struct {
	// Check is a stable name, listed in docs/reference/checks.md.
	Check      string             `json:"check"`
	Status     status             `json:"status"`
	Message    string             `json:"message"`
	Symptom    string             `json:"symptom,omitempty"`
	Cure       string             `json:"cure,omitempty"`
	Permission *missingPermission `json:"right,omitempty"`

	// forbidden describes what could not be checked, if the cause was that the user lacks a permission.
	forbidden string
	// isListed keeps a finding that has passed out of the summary, so that it is printed in full.
	isListed bool
}

// missingPermission is an RBAC permission that a ServiceAccount lacks.
type missingPermission struct {
	Account  string         `json:"account"`
	Verb     string         `json:"verb"`
	Resource string         `json:"resource"`
	Names    []string       `json:"names,omitempty"`
	Scope    contract.Scope `json:"scope"`
	// Namespace is set if the permission is missing in that tenant only.
	Namespace string `json:"namespace,omitempty"`
}

// check is the stable name of a check. Its methods create that check's findings.
type check string

func (c check) finding(s status, format string, values []any) finding {
	return finding{Check: string(c), Status: s, Message: fmt.Sprintf(format, values...)}
}

func (c check) pass(format string, values ...any) finding { return c.finding(passed, format, values) }
func (c check) warn(format string, values ...any) finding { return c.finding(warned, format, values) }
func (c check) fail(format string, values ...any) finding { return c.finding(failed, format, values) }
func (c check) skip(format string, values ...any) finding { return c.finding(skipped, format, values) }

// unknown reports a check that could not be run. It never counts as passed.
func (c check) unknown(what string, err error) finding {
	f := finding{Check: string(c), Status: unknown, Message: fmt.Sprintf("cannot tell %s: %v", what, err)}
	if apierrors.IsForbidden(err) {
		f.Cure, f.forbidden = "run the check as a user who has that permission", what
	}
	return f
}

func (f finding) skippedIfForbidden() finding {
	if f.forbidden == "" {
		return f
	}
	return check(f.Check).skip("you lack the permissions to tell %s", f.forbidden)
}

func (f finding) withSymptom(symptom string) finding {
	f.Symptom = symptom
	return f
}

func (f finding) withFix(format string, values ...any) finding {
	f.Cure = fmt.Sprintf(format, values...)
	return f
}

// orPass returns the findings, or the passing finding if there are none.
func orPass(findings []finding, pass finding) []finding {
	if len(findings) == 0 {
		return []finding{pass}
	}
	return findings
}

// namespaceTitle starts the title of the section for a namespace that the user has named.
const namespaceTitle = "Namespace "

type section struct {
	Title    string    `json:"title"`
	Findings []finding `json:"findings"`
}

type report struct {
	// Status is the worst status of any finding.
	Status   status         `json:"status"`
	Counts   map[status]int `json:"counts"`
	Sections []section      `json:"sections"`
}

func newReport(sections []section) report {
	r := report{Status: passed, Counts: map[status]int{passed: 0, warned: 0, unknown: 0, failed: 0, skipped: 0}, Sections: sections}
	for _, f := range r.findings() {
		r.Counts[f.Status]++
	}
	for _, s := range []status{warned, unknown, failed} {
		if r.Counts[s] > 0 {
			r.Status = s
		}
	}
	return r
}

func (r report) findings() []finding {
	var all []finding
	for _, s := range r.Sections {
		all = append(all, s.Findings...)
	}
	return all
}

// verdict returns an error if any check failed or could not be run.
func (r report) verdict() error {
	switch r.Status {
	case failed:
		return fmt.Errorf("%d of the checks failed", r.Counts[failed])
	case unknown:
		return fmt.Errorf("%d of the checks could not be run", r.Counts[unknown])
	default:
		return nil
	}
}
