package timer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestSchedules(t *testing.T) {
	created := time.Date(2030, time.March, 5, 10, 20, 30, 0, time.UTC)
	for text, want := range map[string]string{
		"*/15 * * * *":                 "2030-03-05T10:30:00Z",
		"45 * * * * *":                 "2030-03-05T10:20:45Z",
		"0 9 * * MON":                  "2030-03-11T09:00:00Z",
		"@daily":                       "2030-03-06T00:00:00Z",
		"@every 1h30m":                 "2030-03-05T11:50:30Z",
		"@every 10ms":                  "2030-03-05T10:20:31Z",
		"CRON_TZ=Etc/GMT-2 0 13 * * *": "2030-03-05T11:00:00Z",
	} {
		schedule, err := parseSchedule(text, created)
		require.NoError(t, err)
		assert.Equal(t, want, schedule.Next(created).UTC().Format(time.RFC3339), text)
	}
}

func TestATriggerThatCannotFireNamesTheField(t *testing.T) {
	for _, text := range []string{"", "soon", "61 * * * *", "TZ=UTC", "CRON_TZ=Nowhere * * * * *", "0 0 30 2 *", "@every day"} {
		_, err := newTrigger(newObject("a", "tick", text), time.Time{})
		assert.ErrorContains(t, err, "spec.cron", text)
	}
	object := newObject("a", "tick", "@daily")
	object.Spec.Method = new("NO METHOD")
	_, err := newTrigger(object, time.Time{})
	assert.ErrorContains(t, err, "spec.method")
}

func TestNoScheduleCrashesTheTimer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`((CRON_)?TZ=(UTC)?[ \t]?)?(@every -?[0-9]{0,7}[hs]|([*?0-9/,-]{1,3} ?){0,6})`).Draw(t, "schedule")
		if schedule, err := parseSchedule(text, now().Truncate(time.Second)); err == nil {
			after := now()
			require.True(t, schedule.Next(after).After(after))
		}
	})
}
