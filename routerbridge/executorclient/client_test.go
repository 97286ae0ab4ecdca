package executorclient

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/internal/api/slots"
)

var hello = slots.Function{Namespace: "team", Name: "hello", UID: "hello-uid"}

func untraced() string { return "" }

// peers are the executor and the fetcher that a Client is connected to, in memory.
type peers struct {
	*Client
	t *testing.T
	// streams gets the executor's end of each stream. The reply to the upgrade names the pod "executor".
	streams  chan *executorEnd
	fetchers chan net.Conn
	end      context.CancelFunc
}

type executorEnd struct {
	*slots.Stream[slots.FromRouter, slots.FromExecutor]
	messages chan slots.FromRouter
}

func withPeers(t *testing.T, test func(*testing.T, *peers)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, end := context.WithCancel(t.Context())
		p := &peers{Client: New(func() ([]byte, error) { return []byte("token"), nil }), t: t, streams: make(chan *executorEnd, 100), fetchers: make(chan net.Conn, 10), end: end}
		p.Dial = func(_ context.Context, _, address string) (net.Conn, error) {
			client, server := net.Pipe()
			context.AfterFunc(t.Context(), func() { _ = server.Close() })
			if address == "pod:8000" {
				go p.serveFetcher(server)
			} else {
				go p.serveExecutor(server)
			}
			return client, nil
		}
		go p.Run(ctx)
		test(t, p)
	})
}

func (p *peers) serveFetcher(conn net.Conn) {
	p.fetchers <- conn
	for buffered := bufio.NewReader(conn); ; {
		if _, err := http.ReadRequest(buffered); err != nil {
			_ = conn.Close()
			return
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 405 Method Not Allowed\r\nContent-Length: 0\r\n\r\n")
	}
}

func (p *peers) serveExecutor(conn net.Conn) {
	buffered := bufio.NewReader(conn)
	if _, err := http.ReadRequest(buffered); err != nil {
		return
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\n"+slots.PodHeader+": executor\r\n\r\n")
	e := &executorEnd{Stream: slots.NewStream[slots.FromRouter, slots.FromExecutor](conn, buffered), messages: make(chan slots.FromRouter, 100)}
	p.streams <- e
	defer close(e.messages)
	for message, err := e.Receive(); err == nil; message, err = e.Receive() {
		e.messages <- message
	}
}

// accept returns a new stream and its first reports.
func (p *peers) accept() (*executorEnd, []slots.Report) {
	p.SetHolder(Holder{Address: "executor:8890", UID: "executor"})
	e := <-p.streams
	require.Equal(p.t, slots.FromRouter{Token: "token"}, <-e.messages)
	return e, (<-e.messages).Reports
}

// command returns when the router's answer has arrived, and drops that.
func (p *peers) command(e *executorEnd, command slots.Command) {
	command.Function, command.Sequence = hello, 7
	require.NoError(p.t, e.Send(slots.FromExecutor{Current: true, Commands: []slots.Command{command}}))
	synctest.Wait()
	for len(e.messages) > 0 {
		<-e.messages
	}
}

func (p *peers) withSlot(use slots.Use) *executorEnd {
	e, _ := p.accept()
	p.command(e, slots.Command{Action: slots.Lend, Pod: "pod", Address: "pod:8888", Count: 1, Use: use})
	return e
}

func (p *peers) call() error {
	loan, err := p.Source(hello).Borrow(p.t.Context(), 3*time.Second, untraced)
	if err == nil {
		loan.Free()
		loan.End()
	}
	return err
}

func (p *peers) callInBackground() <-chan error {
	result := make(chan error, 1)
	go func() { result <- p.call() }()
	synctest.Wait()
	return result
}

func TestWarmCallsAreReportedOnlyWithTheHeartbeat(t *testing.T) {
	withPeers(t, func(t *testing.T, p *peers) {
		e := p.withSlot(slots.OneAtATime)
		for range 100 {
			require.NoError(t, p.call())
		}
		synctest.Wait()
		assert.Empty(t, e.messages)
		assert.Equal(t, []slots.Report{{Function: hello, Seen: 7, Pods: []slots.PodUse{{Pod: "pod", Kept: 1, Held: 1, Used: true}}}}, (<-e.messages).Reports)
		assert.Empty(t, (<-e.messages).Reports)
	})
}

func TestWithoutTheExecutorAPodIsCalledOnlyWhileItsFetcherAnswers(t *testing.T) {
	for name, leave := range map[string]func(*peers, *executorEnd){
		"the executor is gone": func(p *peers, _ *executorEnd) { p.SetHolder(Holder{}) },
		"the executor is not current": func(p *peers, e *executorEnd) {
			time.Sleep(confirmedFor)
			require.NoError(p.t, e.Send(slots.FromExecutor{}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withPeers(t, func(t *testing.T, p *peers) {
				leave(p, p.withSlot(slots.OneAtATime))
				for range 2 {
					time.Sleep(witnessedFor)
					require.NoError(t, p.call())
				}
				require.NoError(t, (<-p.fetchers).Close())
				synctest.Wait()
				require.ErrorIs(t, p.call(), ErrTimeout)
				assert.Empty(t, p.fetchers, "a new connection might reach another pod")
			})
		})
	}
}

func TestAServiceNeedsNoConfirmation(t *testing.T) {
	withPeers(t, func(t *testing.T, p *peers) {
		p.withSlot(slots.Service)
		p.SetHolder(Holder{})
		time.Sleep(time.Minute)
		loan, err := p.Source(hello).Borrow(t.Context(), time.Second, untraced)
		require.NoError(t, err)
		require.NoError(t, p.call(), "it takes any number of calls")
		loan.Refused()
		require.NoError(t, p.call(), "it is kept after a refused connection")
		assert.Empty(t, p.fetchers)
	})
}

func TestTheConnectionToAFetcherEndsWithItsPodsSlots(t *testing.T) {
	withPeers(t, func(t *testing.T, p *peers) {
		p.command(p.withSlot(slots.OneAtATime), slots.Command{Action: slots.Withdraw, Pod: "pod"})
		require.ErrorIs(t, (<-p.fetchers).SetDeadline(time.Time{}), io.ErrClosedPipe)
	})
}

func TestAWaitingCallFailsWithItsCause(t *testing.T) {
	cause := slots.Cause{Reason: "FetchFailed", Message: "no code"}
	for name, c := range map[string]struct {
		command slots.Command
		want    error
	}{
		"no pod":                     {slots.Command{Action: slots.Limit}, ErrTimeout},
		"no turn":                    {slots.Command{Action: slots.Limit, Count: 1}, ErrNoTurn},
		"refused":                    {slots.Command{Action: slots.Refuse, Through: 1, Cause: &cause}, &RefusedError{cause}},
		"an earlier call is refused": {slots.Command{Action: slots.Refuse, Cause: &cause}, ErrTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			withPeers(t, func(t *testing.T, p *peers) {
				e, _ := p.accept()
				result := p.callInBackground()
				p.command(e, c.command)
				assert.Equal(t, c.want, <-result)
			})
		})
	}
}

func TestTheCallsOfADeletedFunctionFailAndItIsForgotten(t *testing.T) {
	withPeers(t, func(t *testing.T, p *peers) {
		p.accept()
		source, result := p.Source(hello), p.callInBackground()
		p.Close(hello.UID)
		require.ErrorIs(t, <-result, ErrDeleted)
		_, err := source.Borrow(t.Context(), time.Second, untraced)
		require.ErrorIs(t, err, ErrDeleted)
		synctest.Wait()
		p.update(func() { assert.Empty(t, p.sources) })
	})
}

func TestASilentExecutorGetsANewStreamWithAFullReport(t *testing.T) {
	withPeers(t, func(t *testing.T, p *peers) {
		p.withSlot(slots.OneAtATime)
		began := time.Now()
		_, reports := p.accept()
		assert.InDelta(t, slots.Timeout.Seconds(), time.Since(began).Seconds(), 0.1)
		assert.Equal(t, []slots.Report{{Function: hello, Pods: []slots.PodUse{{Pod: "pod", Kept: 1, Held: 1}}}}, reports)
	})
}

func TestAnotherPodAtTheHoldersAddressGetsNoToken(t *testing.T) {
	withPeers(t, func(t *testing.T, p *peers) {
		p.SetHolder(Holder{Address: "executor:8890", UID: "a pod that is gone"})
		message, hasArrived := <-(<-p.streams).messages
		assert.False(t, hasArrived, message)
	})
}

func TestARouterThatStopsSaysGoodbye(t *testing.T) {
	withPeers(t, func(t *testing.T, p *peers) {
		e, _ := p.accept()
		p.Stop(t.Context())
		assert.Equal(t, slots.FromRouter{Goodbye: true}, <-e.messages)
	})
}

func TestRunEndsWithItsContext(t *testing.T) {
	withPeers(t, func(t *testing.T, p *peers) {
		p.accept()
		p.end()
		synctest.Wait()
		p.update(func() { assert.True(t, p.hasStopped) })
	})
}
