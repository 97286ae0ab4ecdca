package ledger

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"nswatcher/internal/api/slots"
	"nswatcher/routerbridge/executorclient"
)

// simulatedRouter is a real client whose stream ends in two queues, so that a test decides when a message arrives.
type simulatedRouter struct {
	t      *rapid.T
	id     Router
	client *executorclient.Client
	ctx    context.Context
	stop   context.CancelFunc
	calls  []*simulatedCall

	isConnected bool
	stream      *slots.Stream[slots.FromRouter, slots.FromExecutor]
	up          chan []slots.Report
	down        []slots.Command
	// heard is the last report that the ledger has had.
	heard slots.Report
}

type simulatedCall struct {
	leave                 context.CancelFunc
	result                chan executorclient.Loan
	loan                  executorclient.Loan
	isWaiting, hasReplied bool
}

var hello = slots.Function{Name: "hello", UID: "hello-uid"}

func (r *simulatedRouter) start() {
	ctx, stop := context.WithCancel(context.Background())
	r.client, r.ctx, r.stop, r.calls = executorclient.New(func() ([]byte, error) { return []byte("token"), nil }), ctx, stop, nil
	r.client.Dial = func(_ context.Context, _, address string) (net.Conn, error) {
		client, server := net.Pipe()
		context.AfterFunc(ctx, func() { _ = server.Close() })
		if address == "executor" {
			go r.serveStream(server)
		} else {
			go serveFetcher(server)
		}
		return client, nil
	}
	go r.client.Run(ctx)
}

func serveFetcher(conn net.Conn) {
	buffered := bufio.NewReaderSize(conn, 256)
	for _, err := http.ReadRequest(buffered); err == nil; _, err = http.ReadRequest(buffered) {
		_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\n")
	}
}

func (r *simulatedRouter) serveStream(conn net.Conn) {
	buffered := bufio.NewReader(conn)
	_, _ = http.ReadRequest(buffered)
	_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\n\r\n")
	stream, up := slots.NewStream[slots.FromRouter, slots.FromExecutor](conn, buffered), make(chan []slots.Report, 500)
	r.stream, r.up = stream, up
	for message, err := stream.Receive(); err == nil; message, err = stream.Receive() {
		if message.Token == "" {
			up <- message.Reports
		}
	}
}

func (r *simulatedRouter) connect() {
	r.client.SetHolder(executorclient.Holder{Address: "executor"})
	synctest.Wait()
	r.isConnected = true
}

// disconnect loses the messages that are on their way.
func (r *simulatedRouter) disconnect() {
	r.client.SetHolder(executorclient.Holder{})
	synctest.Wait()
	r.isConnected, r.up, r.down, r.heard = false, nil, nil, slots.Report{}
}

func (r *simulatedRouter) send(commands []slots.Command) {
	if r.isConnected {
		require.NoError(r.t, r.stream.Send(slots.FromExecutor{Current: true, Commands: commands}))
		synctest.Wait()
	}
}

func (r *simulatedRouter) receive() {
	if len(r.down) > 0 {
		r.down[0].Function = hello
		r.send(r.down[:1])
		r.down = r.down[1:]
	}
}

func (r *simulatedRouter) begin() {
	ctx, leave := context.WithCancel(r.ctx)
	c, source := &simulatedCall{leave: leave, result: make(chan executorclient.Loan, 1), isWaiting: true}, r.client.Source(hello)
	r.calls = append(r.calls, c)
	go func() {
		loan, _ := source.Borrow(ctx, time.Hour, func() string { return "" })
		c.result <- loan
	}()
}

// advance takes a call one step further: it leaves if it waits, or its reply begins, or it ends.
func (r *simulatedRouter) advance(c *simulatedCall) {
	switch c.leave(); {
	case c.isWaiting:
	case !c.hasReplied:
		c.hasReplied = true
		c.loan.Free()
		return
	default:
		c.loan.End()
	}
	r.calls = slices.DeleteFunc(r.calls, func(other *simulatedCall) bool { return other == c })
}

func (r *simulatedRouter) hasIdleSlot() bool {
	return slices.ContainsFunc(r.heard.Pods, func(use slots.PodUse) bool {
		busy := 0
		for _, c := range r.calls {
			if c.loan.Address == string(use.Pod) && !c.hasReplied {
				busy++
			}
		}
		return busy < use.Kept
	})
}
