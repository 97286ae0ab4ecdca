package router

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/settings"
)

func TestOnlyTheDebugLinesOfACallAreMuted(t *testing.T) {
	const chatter = "2026/01/02 03:04:05 [DEBUG] POST http://10.0.0.1:8890/ns/a/v2/getServiceForFunction"
	s := shards{routes: &routes{Sidecar: &sidecar.Sidecar{Live: settings.NewLive(settings.Default())}}}
	assert.True(t, s.isPerCallLog([]byte(chatter)))
	assert.False(t, s.isPerCallLog([]byte(strings.Replace(chatter, "DEBUG", "ERR", 1))))
	assert.False(t, s.isPerCallLog([]byte(`{"level":"error","msg":"`+chatter+`"}`)))
	verbose := settings.Default()
	verbose.LogLevel = slog.LevelDebug
	s.Live.Set(verbose)
	assert.False(t, s.isPerCallLog([]byte(chatter)))
}
