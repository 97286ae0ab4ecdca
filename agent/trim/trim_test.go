package trim

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestATrimFollowsWorkAndNeverInterruptsIt(t *testing.T) {
	const idle, busy = quietBytes / 10, minBytesBetweenTrims
	var p pacer
	var allocated uint64
	for i, step := range []struct {
		bytes uint64
		want  bool
	}{{quietBytes, false}, {idle, true}, {idle, false}, {busy, false}, {busy, false}, {idle, true}, {quietBytes, false}, {idle, false}} {
		allocated += step.bytes
		assert.Equal(t, step.want, p.due(allocated), "interval %d", i)
	}
}
