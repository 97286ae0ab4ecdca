package check

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nswatcher/provisioner"
)

type status string

const (
	passed  status = "pass"
	warned  status = "warn"
	unknown status = "unknown"
	failed  status = "fail"
	// skipped is for what the user is not expected to be allowed to read. It leaves the exit status alone.
	skipped status = "skip"
)

// finding is one line of the report. Its JSON is public.
type finding struct {
	// Check is a stable name, listed in docs/troubleshooting.md.
	Check   string `json:"check"`
	Status  status `json:"status"`
	Message string `json:"message"`
	Symptom string `json:"symptom,omitempty"`
	Cure    string `json:"cure,omitempty"`
	Right   *hole  `json:"right,omitempty"`

	// forbidden is what could not be told, if that was for lack of a permission.
	forbidden string
}

// hole is a right that an account lacks.
type hole struct {
	Account  string            `json:"account"`
	Verb     string            `json:"verb"`
	Resource string            `json:"resource"`
	Names    []string          `json:"names,omitempty"`
	Scope    provisioner.Scope `json:"scope"`
	// Namespace is set if the right is lacking in that tenant only.
	Namespace string `json:"namespace,omitempty"`
}

// check names a link of the contract, and makes the findings about it.
type check string

func (c check) finding(s status, format string, values []any) finding {
	return finding{Check: string(c), Status: s, Message: fmt.Sprintf(format, values...)}
}

func (c check) pass(format string, values ...any) finding { return c.finding(passed, format, values) }
func (c check) warn(format string, values ...any) finding { return c.finding(warned, format, values) }
func (c check) fail(format string, values ...any) finding { return c.finding(failed, format, values) }
func (c check) skip(format string, values ...any) finding { return c.finding(skipped, format, values) }

// unknown is for whatever could not be looked at, which never counts as passed.
func (c check) unknown(what string, err error) finding {
	f := finding{Check: string(c), Status: unknown, Message: fmt.Sprintf("cannot tell %s: %v", what, err)}
	if apierrors.IsForbidden(err) {
		f.Cure, f.forbidden = "run the check as a user who may do that", what
	}
	return f
}

func (f finding) skippedIfForbidden() finding {
	if f.forbidden == "" {
		return f
	}
	return check(f.Check).skip("you lack the permissions to tell %s", f.forbidden)
}

func (f finding) causing(symptom string) finding {
	f.Symptom = symptom
	return f
}

func (f finding) curedBy(format string, values ...any) finding {
	f.Cure = fmt.Sprintf(format, values...)
	return f
}

// orElse gives the findings, or the one that says all is well if there are none.
func orElse(findings []finding, well finding) []finding {
	if len(findings) == 0 {
		return []finding{well}
	}
	return findings
}

type section struct {
	Title    string    `json:"title"`
	Findings []finding `json:"findings"`
}

type report struct {
	// Status is the worst of the findings'.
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

// verdict is nil only if everything was looked at and nothing failed.
func (r report) verdict() error {
	switch r.Status {
	case failed:
		return fmt.Errorf("%d of the checks failed", r.Counts[failed])
	case unknown:
		return fmt.Errorf("%d of the checks could not be made", r.Counts[unknown])
	default:
		return nil
	}
}
