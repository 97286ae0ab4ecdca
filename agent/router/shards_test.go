package router

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"nswatcher/agent/sidecar"
)

func TestOnlyTheDebugLinesOfACallAreMuted(t *testing.T) {
	const chatter = "2026/01/02 03:04:05 [DEBUG] POST http://10.0.0.1:8890/ns/a/v2/getServiceForFunction"
	s := shards{Sidecar: &sidecar.Sidecar{}}
	assert.True(t, s.isChatter([]byte(chatter)))
	assert.False(t, s.isChatter([]byte(strings.Replace(chatter, "DEBUG", "ERR", 1))))
	assert.False(t, s.isChatter([]byte(`{"level":"error","msg":"`+chatter+`"}`)))
	s.Settings.LogLevel = slog.LevelDebug
	assert.False(t, s.isChatter([]byte(chatter)))
}

func TestOnlyANewAddressOfTheGatewayReplacesShards(t *testing.T) {
	g := newGatewayAddress("fission")
	for _, step := range []struct {
		ips   []string
		moved bool
		want  string
	}{
		{nil, false, "nswatcher-executor.fission:8890"},
		{[]string{"10.0.0.1"}, false, "10.0.0.1:8890"},
		{nil, false, "10.0.0.1:8890"},
		{[]string{"fd00::1", "10.0.0.1"}, false, "10.0.0.1:8890"},
		{[]string{"fd00::2"}, true, "[fd00::2]:8890"},
	} {
		g.lookup = func(context.Context, string) ([]string, error) {
			if step.ips == nil {
				return nil, errors.New("no answer")
			}
			return step.ips, nil
		}
		assert.Equal(t, step.moved, g.hasMoved(t.Context()), step.ips)
		assert.Equal(t, step.want, g.String())
	}
}
