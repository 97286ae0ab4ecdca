package heartbeat

import (
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
)

// TermHeader carries a Term on the calls that the timer and the shards make to the router.
const TermHeader = "X-Nswatcher-Term"

// Term identifies one pod's time as the holder of a Lease.
type Term struct {
	Lease       string
	UID         string
	Transitions int32
}

// TermOf is the term of the Lease's current holder.
func TermOf(lease *coordinationv1.Lease) Term {
	return Term{Lease: lease.Name, UID: string(lease.UID), Transitions: ptr.Deref(lease.Spec.LeaseTransitions, 0)}
}

// ParseTerm reads the result of String.
func ParseTerm(text string) (Term, error) {
	var t Term
	_, err := fmt.Sscan(text, &t.Lease, &t.UID, &t.Transitions)
	return t, err
}

func (t Term) String() string { return fmt.Sprintf("%s %s %d", t.Lease, t.UID, t.Transitions) }

// Precedes is true only if other is certain to be later, so a stale copy of the Lease never ends a current term.
func (t Term) Precedes(other Term) bool {
	return t.UID == other.UID && t.Transitions < other.Transitions
}
