package timer

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycoordinationv1 "k8s.io/client-go/applyconfigurations/coordination/v1"
	applymetav1 "k8s.io/client-go/applyconfigurations/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

const (
	recordAnnotation = names.AnnotationPrefix + "ticks"
	// maxOwed keeps the record under 30 KB.
	maxOwed = 1000
	// keyLength is that of the last group of a UID, which is random.
	keyLength = 12
)

// record says which ticks have been sent. One record covers all triggers, so its cost does not grow with their number.
type record struct {
	// Term is that of its writer.
	Term string `json:"term"`
	// Through is the Unix time up to which every tick has been sent, except for those in Owed.
	Through int64 `json:"through"`
	// Owed has the oldest unsent tick of each trigger that is behind, by the keyOf its UID.
	Owed map[string]int64 `json:"owed,omitempty"`
}

func keyOf(uid types.UID) string { return string(uid[max(0, len(uid)-keyLength):]) }

func (r record) sentThrough(uid types.UID) time.Time {
	if oldest, isBehind := r.Owed[keyOf(uid)]; isBehind {
		return time.Unix(oldest-1, 0)
	}
	return time.Unix(r.Through, 0)
}

// leadsUpTo is false if a holder that keeps no record has come in between, as after a rollback. Its ticks would look missed.
func (r record) leadsUpTo(term heartbeat.Term) bool {
	written, err := heartbeat.ParseTerm(r.Term)
	return err == nil && written.UID == term.UID && term.Transitions-written.Transitions <= 1
}

// store keeps the record. load returns the zero record if there is none.
type store interface {
	load(ctx context.Context) (record, error)
	save(ctx context.Context, term heartbeat.Term, r record) error
}

// leaseStore keeps the record on a Lease that nobody holds. Few controllers watch Leases, so they are cheap to write
// often. It lacks the managed-by label for the same reason: routers and the injector watch the Leases that have it.
type leaseStore struct {
	leases coordinationclient.LeaseInterface
}

func (s leaseStore) load(ctx context.Context) (r record, _ error) {
	stored, err := s.leases.Get(ctx, names.TicksLease, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return record{}, nil
	}
	if err != nil {
		return record{}, err
	}
	if err := json.Unmarshal([]byte(stored.Annotations[recordAnnotation]), &r); err != nil {
		slog.WarnContext(ctx, "the record of ticks is damaged, and will be replaced", "lease", names.TicksLease, "error", err)
		return record{}, nil
	}
	return r, nil
}

// save makes the timer's own Lease the owner, so that the uninstall of any release removes both.
func (s leaseStore) save(ctx context.Context, term heartbeat.Term, r record) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	owner := applymetav1.OwnerReference().WithAPIVersion("coordination.k8s.io/v1").WithKind("Lease").WithName(term.Lease).WithUID(types.UID(term.UID))
	lease := applycoordinationv1.Lease(names.TicksLease, "").WithOwnerReferences(owner).WithAnnotations(map[string]string{recordAnnotation: string(text)})
	_, err = s.leases.Apply(ctx, lease, metav1.ApplyOptions{FieldManager: names.Sidecar(fission.Timer.Name), Force: true})
	return err
}
