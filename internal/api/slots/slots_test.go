package slots

import (
	"encoding/json"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Pods of two releases read each other's messages, so the names on the wire must not change.
func TestTheMessagesKeepTheirEncoding(t *testing.T) {
	function := Function{Namespace: "team", Name: "hello", UID: "f"}
	report, err := json.Marshal(FromRouter{Token: "t", Goodbye: true, Reports: []Report{{
		Function: function, Seen: 1, Owed: 2,
		Pods: []PodUse{{Pod: "p", Kept: 3, Held: 4, Running: 5, Used: true, Refuses: true}}, Waiting: []Call{{ID: 6, Waited: time.Microsecond, Traceparent: "00"}},
	}}})
	require.NoError(t, err)
	assert.JSONEq(t, `{"token":"t","goodbye":true,"reports":[{"function":{"namespace":"team","name":"hello","uid":"f"},"seen":1,"owed":2,
		"pods":[{"pod":"p","kept":3,"held":4,"running":5,"used":true,"refuses":true}],"waiting":[{"id":6,"waited":1000,"traceparent":"00"}]}]}`, string(report))

	command, err := json.Marshal(FromExecutor{Current: true, Commands: []Command{{
		Function: function, Sequence: 1, Action: Lend, Pod: "p", Count: 2, Address: "a", Use: Once, Through: 3, Cause: &Cause{Reason: "r", Message: "m"},
	}}})
	require.NoError(t, err)
	assert.JSONEq(t, `{"current":true,"commands":[{"function":{"namespace":"team","name":"hello","uid":"f"},"sequence":1,"action":"lend",
		"pod":"p","count":2,"address":"a","use":"once","through":3,"cause":{"reason":"r","message":"m"}}]}`, string(command))
	assert.Equal(t, []Action{"withdraw", "yield", "recall", "refuse", "limit"}, []Action{Withdraw, Yield, Recall, Refuse, Limit})
	assert.Equal(t, []Use{"", "service"}, []Use{OneAtATime, Service})
}

func TestAStreamBreaksWhenTheOtherEndIsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, _ := net.Pipe()
		stream, began := NewStream[FromRouter, FromExecutor](conn, conn), time.Now()
		_, err := stream.Receive()
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		require.ErrorIs(t, stream.Send(FromExecutor{}), os.ErrDeadlineExceeded)
		assert.Equal(t, 2*Timeout, time.Since(began))
	})
}
