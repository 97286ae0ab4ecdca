// Package ledger decides which router may call which pod of a function, and when a pod is needed or may go. It does no I/O
// and reads no clock. Its counts are derived from each router's latest report and the commands that the router
// has not seen yet, so a lost message or a crash cannot leak a slot.
package ledger

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/slots"
)

// Router identifies a router by the UID of its pod.
type Router = types.UID

// Limits are a function's settings.
type Limits struct {
	Use            slots.Use
	RequestsPerPod int
	MaxPods        int
	// RetainPods are kept however long they are idle.
	RetainPods  int
	IdleTimeout time.Duration
}

// Ledger is the record of one function. The caller serializes all use of it.
type Ledger struct {
	Limits Limits
	// Starting counts the pods that are being specialized.
	Starting int

	// sequence numbers commands. Its values must grow for as long as the process lives.
	sequence func() uint64
	// pods is in the order of their addition. Slots are lent from the front, so that pods at the back go idle.
	pods     []*pod
	accounts map[Router]*account
}

// Retirement says why a pod gets no more calls.
type Retirement int

// The retirements.
const (
	inService Retirement = iota
	// Unwanted pods are idle, surplus or broken.
	Unwanted
	// Outdated pods run old code. They do not count toward MaxPods, so that a long call does not hold up the new code.
	Outdated
	// Abandoned pods may be in use by a silent router. They count toward MaxPods until they are gone.
	Abandoned
)

type pod struct {
	uid       types.UID
	address   string
	lastUsed  time.Time
	isService bool
	// inherited is true if an earlier leader may have lent its slots.
	inherited bool
	// spent is true once a pod that is for one call has been lent.
	spent      bool
	retirement Retirement
	released   bool
}

// New makes an empty Ledger.
func New(sequence func() uint64) *Ledger {
	return &Ledger{sequence: sequence, accounts: map[Router]*account{}}
}

// AddPod adds a specialized pod, or a Service that has pods.
func (l *Ledger) AddPod(uid types.UID, address string, inherited bool, now time.Time) {
	if l.find(uid) == nil {
		l.pods = append(l.pods, &pod{uid: uid, address: address, lastUsed: now, isService: l.Limits.Use == slots.Service && !inherited, inherited: inherited, spent: inherited && l.Limits.Use == slots.Once})
	}
}

// Retire withdraws a pod's slots. Plan releases the pod when its calls have ended.
func (l *Ledger) Retire(uid types.UID, why Retirement) {
	if p := l.find(uid); p != nil {
		p.retirement = max(p.retirement, why)
	}
}

// IsReleased reports whether a Plan has listed the pod under Release.
func (l *Ledger) IsReleased(uid types.UID) bool {
	p := l.find(uid)
	return p != nil && p.released
}

// RemovePod forgets a pod that is gone.
func (l *Ledger) RemovePod(uid types.UID) {
	l.pods = slices.DeleteFunc(l.pods, func(p *pod) bool { return p.uid == uid })
}

func (l *Ledger) find(uid types.UID) *pod {
	if i := slices.IndexFunc(l.pods, func(p *pod) bool { return p.uid == uid }); i >= 0 {
		return l.pods[i]
	}
	return nil
}

// Report replaces what is known of a router's use of the function.
func (l *Ledger) Report(router Router, report slots.Report, now time.Time) {
	a := l.accounts[router]
	if a == nil {
		a = &account{}
		l.accounts[router] = a
	}
	for uid, use := range a.pods {
		if p := l.find(uid); p != nil && use.Running > 0 {
			p.lastUsed = now
		}
	}
	a.replace(report, now)
	for _, use := range report.Pods {
		if p := l.find(use.Pod); p != nil && use.Used {
			p.lastUsed = now
		}
		if use.Refuses && l.Limits.Use != slots.Service {
			l.Retire(use.Pod, Unwanted)
		}
	}
	if a.isEmpty() {
		delete(l.accounts, router)
	}
}

// Disconnect is for a router whose stream has broken. It may go on using its slots, so they stay lent.
func (l *Ledger) Disconnect(router Router) {
	if a := l.accounts[router]; a != nil {
		a.isDisconnected, a.waiting = true, nil
	}
}

// Forget is for a router that has stopped, or that is about to report everything anew.
func (l *Ledger) Forget(router Router, now time.Time) {
	if a := l.accounts[router]; a != nil {
		a.unseen = nil
		l.Report(router, slots.Report{}, now)
	}
}

// Abandon gives up on a silent router. It retires and returns every pod that the router may still be calling.
func (l *Ledger) Abandon(router Router, now time.Time) (retired []types.UID) {
	a := l.accounts[router]
	for _, p := range l.pods {
		if a != nil && !p.isService && a.held(p.uid)+a.pods[p.uid].Running > 0 {
			p.retirement, retired = Abandoned, append(retired, p.uid)
		}
	}
	l.Forget(router, now)
	return retired
}

// IsEmpty reports whether there is nothing to remember.
func (l *Ledger) IsEmpty() bool { return len(l.pods) == 0 && len(l.accounts) == 0 && l.Starting == 0 }

// CanServe reports whether a waiting call can expect a slot without another pod being started.
func (l *Ledger) CanServe() bool {
	return l.Starting > 0 || slices.ContainsFunc(l.pods, (*pod).isUsable)
}

func (p *pod) isUsable() bool { return p.retirement == inService && !p.spent }

func (l *Ledger) held(p *pod) (count int) {
	for _, a := range l.accounts {
		count += a.held(p.uid)
	}
	return count
}

func (l *Ledger) running(p *pod) (count int) {
	for _, a := range l.accounts {
		count += a.pods[p.uid].Running
	}
	return count
}
