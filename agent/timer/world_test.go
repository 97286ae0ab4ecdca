package timer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/report"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

func newObject(namespace, name, schedule string) *timeTrigger {
	object := &timeTrigger{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(now().Truncate(time.Second)),
	}}
	object.Spec.Cron, object.Spec.Function.Name = schedule, "fn"
	return object
}

// world is a cluster and a router in virtual time. Its triggers have names that are unique across namespaces.
type world struct {
	t     require.TestingT
	began time.Time
	timer *process
	terms int32

	mu     sync.Mutex
	state  state
	stored record
	history
}

// history is what the timers have done.
type history struct {
	writes int
	// sent has the seconds since began of each trigger's delivered ticks, and delays how late each was.
	sent   map[string][]int
	delays map[string][]time.Duration
	events []event
}

// state is what a test may change.
type state struct {
	triggers              map[string][]trigger
	routerDown, storeDown bool
	takes                 map[string]time.Duration
	failure               string
}

type event struct{ trigger, reason, message string }

func newWorld(t require.TestingT) *world {
	return &world{
		t: t, began: now(), history: history{sent: map[string][]int{}, delays: map[string][]time.Duration{}},
		state: state{triggers: map[string][]trigger{}, takes: map[string]time.Duration{}},
	}
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		defer w.close()
		test(t, w)
	})
}

func (w *world) close() {
	w.stop()
	time.Sleep(callTimeout)
}

func (w *world) change(edit func(*state)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit(&w.state)
}

// put creates a trigger, or changes its schedule.
func (w *world) put(namespace, name, schedule string) {
	added, err := newTrigger(newObject(namespace, name, schedule), time.Time{})
	require.NoError(w.t, err)
	w.change(func(s *state) {
		others := slices.DeleteFunc(slices.Clone(s.triggers[namespace]), func(other trigger) bool {
			if other.about.Name == name {
				added.since = other.since
			}
			return other.about.Name == name
		})
		s.triggers[namespace] = slices.Concat(others, []trigger{added})
	})
	w.refresh(namespace)
}

func (w *world) refresh(namespace string) {
	if w.timer != nil {
		w.timer.refresh(context.Background(), namespace)
	}
}

func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// missed adds up what the Events say.
func (w *world) missed(name string) (total int) {
	for _, message := range w.messages(name, reasons.TicksMissed) {
		var count int
		_, err := fmt.Sscanf(message, "Missed %d", &count)
		require.NoError(w.t, err)
		total += count
	}
	return total
}

func (w *world) messages(name, reason string) (messages []string) {
	for _, e := range w.seen().events {
		if e.trigger == name && e.reason == reason {
			messages = append(messages, e.message)
		}
	}
	return messages
}

func (w *world) seen() history {
	w.mu.Lock()
	defer w.mu.Unlock()
	return history{writes: w.writes, sent: maps.Clone(w.sent), delays: maps.Clone(w.delays), events: w.events}
}

func (w *world) ticksOf(name string) []int { return w.seen().sent[name] }

// process is one timer. Once it is dead, nothing that it does has an effect.
type process struct {
	*scheduler
	w      *world
	isDead bool
	stop   func()
}

func (w *world) start() {
	p := &process{w: w}
	p.scheduler = newScheduler(p, p, p.answer, report.Reporter{Recorder: p})
	w.timer, w.terms = p, w.terms+1
	term := heartbeat.Term{Lease: "nswatcher-timer", UID: "uid", Transitions: w.terms}
	ctx, cancel := context.WithCancel(context.Background())
	var leading sync.WaitGroup
	leading.Go(func() { p.lead(ctx, term) })
	p.stop = func() { cancel(); leading.Wait() }
	synctest.Wait()
}

func (w *world) stop() {
	if w.timer != nil {
		w.timer.stop()
		w.timer = nil
	}
}

func (w *world) crash() {
	w.mu.Lock()
	w.timer.isDead = true
	w.mu.Unlock()
	go w.timer.stop()
	w.timer = nil
}

func (p *process) awaitSynced(context.Context) bool { return true }

func (p *process) namespaces() (names []string) {
	p.w.change(func(s *state) {
		for name := range s.triggers {
			names = append(names, name)
		}
	})
	return names
}

func (p *process) triggersIn(namespace string) (triggers []trigger) {
	p.w.change(func(s *state) { triggers = s.triggers[namespace] })
	return triggers
}

func (p *process) load(context.Context) (record, error) {
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	return p.w.stored, nil
}

func (p *process) save(_ context.Context, _ heartbeat.Term, r record) error {
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	if p.isDead || p.w.state.storeDown {
		return errors.New("no API server")
	}
	p.w.stored = r
	p.w.writes++
	return nil
}

func (p *process) answer(_ context.Context, _ heartbeat.Term, k tick) outcome {
	w, name := p.w, k.about.Name
	w.mu.Lock()
	if p.isDead || w.state.routerDown {
		w.mu.Unlock()
		return outcome{isRefused: true, failure: "no router"}
	}
	w.sent[name], w.delays[name] = append(w.sent[name], int(k.at.Sub(w.began).Seconds())), append(w.delays[name], now().Sub(k.at))
	takes, failure := w.state.takes[name], w.state.failure
	w.mu.Unlock()
	time.Sleep(takes)
	return outcome{failure: failure}
}

func (p *process) AnnotatedEventf(object runtime.Object, _ map[string]string, _, reason, format string, values ...any) {
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	if about, _ := object.(*corev1.ObjectReference); !p.isDead {
		p.w.events = append(p.w.events, event{about.Name, reason, fmt.Sprintf(format, values...)})
	}
}
