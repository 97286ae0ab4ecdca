package executorclient

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v4"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"nswatcher/internal/api/slots"
)

// confirmedFor is how long a message from the executor vouches for the addresses that it has not withdrawn.
const confirmedFor = 2 * slots.Heartbeat

type stream = slots.Stream[slots.FromExecutor, slots.FromRouter]

// Run keeps a stream open to the Holder until ctx ends or Stop is called.
func (c *Client) Run(ctx context.Context) {
	defer c.update(func() { c.hasStopped = true })
	pauses := backoff.NewExponentialBackOff(backoff.WithInitialInterval(20*time.Millisecond), backoff.WithMaxInterval(250*time.Millisecond), backoff.WithMaxElapsedTime(0))
	logFailure := rate.Sometimes{Interval: time.Minute}
	for ctx.Err() == nil {
		var holder Holder
		var isStopping bool
		if !c.await(ctx, func() bool {
			holder, isStopping = c.holder, c.isStopping
			return isStopping || holder != Holder{}
		}) || isStopping {
			return
		}
		term, end := context.WithCancel(ctx)
		go func() {
			defer end()
			c.await(term, func() bool { return c.holder != holder })
		}()
		err := c.talk(term, holder)
		c.confirmedUntil.Store(0)
		if err != nil && term.Err() == nil {
			logFailure.Do(func() { slog.InfoContext(ctx, "no stream to the executor, so cold starts wait", "error", err) })
			select {
			case <-time.After(pauses.NextBackOff()):
			case <-term.Done():
			}
		}
		end()
	}
}

// talk returns only when nothing reads the stream any more, so that the next stream's first message reflects every command.
func (c *Client) talk(ctx context.Context, holder Holder) error {
	s, err := c.connect(ctx, holder)
	if err != nil {
		return err
	}
	defer s.Close()
	token, err := c.token()
	if err != nil {
		return fmt.Errorf("reading the token for the executor: %w", err)
	}
	group, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, s.Close)()
	if err := cmp.Or(s.Send(slots.FromRouter{Token: string(token)}), s.Send(slots.FromRouter{Reports: c.allReports()})); err != nil {
		return err
	}
	group.Go(func() error { return c.receive(s) })
	group.Go(func() error { return c.send(ctx, s) })
	if err := group.Wait(); !errors.Is(err, errStopped) {
		return err
	}
	return nil
}

var errStopped = errors.New("the router has stopped")

func (c *Client) connect(ctx context.Context, holder Holder) (*stream, error) {
	conn, err := c.Dial(ctx, "tcp", holder.Address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(slots.Timeout))
	request := &http.Request{URL: &url.URL{Path: slots.Path}, Host: holder.Address, Header: http.Header{"Connection": {"Upgrade"}, "Upgrade": {slots.Protocol}}}
	buffered := bufio.NewReader(conn)
	var reply *http.Response
	if err = request.Write(conn); err == nil {
		reply, err = http.ReadResponse(buffered, request) //nolint:bodyclose // The connection becomes the stream, or is closed.
	}
	switch {
	case err != nil:
	case reply.StatusCode != http.StatusSwitchingProtocols:
		err = fmt.Errorf("the executor's pod answered %s", reply.Status)
	case reply.Header.Get(slots.PodHeader) != holder.UID:
		err = fmt.Errorf("%s no longer belongs to the executor's pod", holder.Address)
	default:
		return slots.NewStream[slots.FromExecutor, slots.FromRouter](conn, buffered), nil
	}
	_ = conn.Close()
	return nil, err
}

func (c *Client) receive(s *stream) error {
	for {
		message, err := s.Receive()
		if err != nil {
			return err
		}
		for _, command := range message.Commands {
			c.source(command.Function, false).obey(command)
		}
		if message.Current {
			c.confirmedUntil.Store(time.Now().Add(confirmedFor).UnixNano())
		}
	}
}

func (c *Client) send(ctx context.Context, s *stream) error {
	for heartbeat := time.Now().Add(slots.Heartbeat); ctx.Err() == nil; {
		var isStopping bool
		waiting, cancel := context.WithDeadline(ctx, heartbeat)
		c.await(waiting, func() bool {
			isStopping = c.isStopping
			return isStopping || len(c.urgent) > 0
		})
		cancel()
		if isStopping {
			return cmp.Or(s.Send(slots.FromRouter{Goodbye: true}), errStopped)
		}
		isHeartbeat := !time.Now().Before(heartbeat)
		if isHeartbeat {
			heartbeat = time.Now().Add(slots.Heartbeat)
		}
		if err := s.Send(slots.FromRouter{Reports: c.reports(isHeartbeat)}); err != nil {
			return err
		}
	}
	return ctx.Err()
}
