package check

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/settings"
)

func TestTheSettingsAreThoseInForce(t *testing.T) {
	for name, c := range map[string]struct {
		document, lastGood, finding string
		workers                     int
	}{
		"valid":                 {someSettings, `{"workers": 5}`, "^pass", 3},
		"an unknown key":        {`{"wrokers": 3}`, `{"workers": 5}`, "^fail: ConfigMap functions/nswatcher is refused: .*wrokers", 5},
		"empty, with no backup": {"", "", "^fail: .*missing or empty", 7},
	} {
		t.Run(name, func(t *testing.T) {
			objects := installedWith(c.document)
			objects[0].(*corev1.ConfigMap).Annotations = map[string]string{settings.LastGoodAnnotation: c.lastGood}
			checked := world{objects: objects}.load(t, options{})

			requireOne(t, c.finding, reported(t, checked, "settings"))
			assert.Equal(t, c.workers, checked.injected.Settings.Workers)
		})
	}
}

func TestStrictIsolationConfinesTheRoutesThatAreChecked(t *testing.T) {
	for document, want := range map[string]string{someSettings: "^pass", `{"isolation": "strict"}`: "^fail: .* RouteOutsideConfinement"} {
		w := world{objects: installedWith(document, managed("a")), fission: map[string]string{"a/functions/f": "{}", "a/httptriggers/t": trigger("/elsewhere", "f")}}
		requireOne(t, want, reported(t, w.load(t, options{tenants: []string{"a"}}), triggerCheck))
	}
}

func TestABadAnnotationIsReportedOnce(t *testing.T) {
	bad, good, stranger := managed("bad"), managed("good"), managed("stranger")
	bad.Annotations = map[string]string{settings.MaxInFlightAnnotation: "many"}
	good.Annotations = map[string]string{settings.MaxInFlightAnnotation: "5"}
	stranger.Annotations, stranger.Labels = bad.Annotations, nil
	w := world{objects: installedWith(someSettings, bad, good, stranger)}
	for _, named := range [][]string{nil, {"bad"}, {"good"}} {
		requireOne(t, "^warn: namespace bad ", reported(t, w.load(t, options{tenants: named}), annotationsCheck))
	}
}
