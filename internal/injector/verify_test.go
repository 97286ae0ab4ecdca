package injector

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAHookIsSilentThroughARolloutAndBriefThroughALongWait(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	for wait, lines := range map[time.Duration]int{50 * time.Second: 0, 150 * time.Second: 2} {
		synctest.Test(t, func(t *testing.T) {
			var log strings.Builder
			slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
			began := time.Now()

			require.NoError(t, retryUntilTimeout(t.Context(), func() error {
				if time.Since(began) < wait {
					return errors.Join(errors.New(time.Now().String()), errors.New("another cause"))
				}
				return nil
			}))

			assert.Equal(t, lines, strings.Count(log.String(), "\n"))
			assert.NotContains(t, log.String(), "another cause")
		})
	}
}
