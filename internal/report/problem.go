package report

import (
	"errors"
	"fmt"
)

// Problem is an error that can be shown in a condition. It has a stable reason, and a message with the cause and the fix.
type Problem struct {
	Reason string
	Err    error
}

// Problemf formats as fmt.Errorf does.
func Problemf(reason, format string, values ...any) error {
	return &Problem{Reason: reason, Err: fmt.Errorf(format, values...)}
}

func (p *Problem) Error() string { return p.Err.Error() }

func (p *Problem) Unwrap() error { return p.Err }

// ReasonOf finds the reason of the first Problem in err.
func ReasonOf(err error, fallback string) string {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem.Reason
	}
	return fallback
}
