package timer

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"nswatcher/internal/fission"
)

type timeTrigger = fission.Object[triggerSpec]

var timeTriggers = fission.Kind[triggerSpec]{Name: "TimeTrigger", Resource: "timetriggers"}

type triggerSpec struct {
	Cron     string                    `json:"cron"`
	Function fission.FunctionReference `json:"functionref"`
	// Method is nil on a Fission whose CRD lacks the field, and whose timer always posts.
	Method  *string `json:"method"`
	Subpath string  `json:"subpath"`
}

// trigger is a TimeTrigger that can fire.
type trigger struct {
	about    *corev1.ObjectReference
	cron     string
	schedule cron.Schedule
	// since is when the trigger was created or its namespace was routed, whichever is later. No tick up to then is owed.
	since time.Time
	// target is the path and query of its calls.
	method, target string
}

func newTrigger(object *timeTrigger, routed time.Time) (trigger, error) {
	spec, created := object.Spec, object.CreationTimestamp.Time
	schedule, err := parseSchedule(spec.Cron, created)
	if err != nil {
		return trigger{}, fmt.Errorf("correct spec.cron, %q: %w", spec.Cron, err)
	}
	request, err := http.NewRequest(ptr.Deref(spec.Method, http.MethodPost), fission.PathOfFunction(object.Namespace, spec.Function.Name)+spec.Subpath, nil) //nolint:noctx // It is only parsed.
	if err != nil {
		return trigger{}, fmt.Errorf("correct spec.method or spec.subpath: %w", err)
	}
	return trigger{
		about: timeTriggers.Reference(object), cron: spec.Cron, schedule: schedule, since: later(created, routed),
		method: request.Method, target: cleaned(request.URL).RequestURI(),
	}, nil
}

// cleaned is where the router would redirect a path such as /a//b.
func cleaned(target *url.URL) *url.URL {
	clean := path.Clean(target.Path)
	if strings.HasSuffix(target.Path, "/") && clean != "/" {
		clean += "/"
	}
	target.Path = clean
	return target
}

var parser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// parseSchedule accepts what Fission accepts. An @every schedule counts from created.
func parseSchedule(text string, created time.Time) (cron.Schedule, error) {
	if strings.Contains(text, "TZ=") && !strings.Contains(text, " ") { // The parser would panic.
		return nil, errors.New("it has a time zone but no schedule")
	}
	schedule, err := parser.Parse(text)
	if err != nil {
		return nil, err
	}
	if constant, ok := schedule.(cron.ConstantDelaySchedule); ok {
		return every{period: constant.Delay, start: created}, nil
	}
	if schedule.Next(time.Now()).IsZero() {
		return nil, errors.New("no day in the next five years matches it")
	}
	return schedule, nil
}

// every ticks at whole periods after start, so its phase depends on no process.
type every struct {
	period time.Duration
	start  time.Time
}

func (e every) Next(after time.Time) time.Time {
	return e.start.Add(max(after.Sub(e.start), 0).Truncate(e.period)).Add(e.period)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
