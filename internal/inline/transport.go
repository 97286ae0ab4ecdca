// Package inline makes small HTTP/1.1 requests on the caller's own goroutine. net/http hands each request to a
// writer and each reply back from a reader, and between two processes on one node those wake-ups are much of the cost.
package inline

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
)

// maxBody fits into a socket's buffer, so a request can be written whole before the reply is read.
const maxBody = 16 << 10

// Transport never sends a request twice. If it returns a dial error, the request's body is unread.
type Transport struct {
	// Standard takes what must be written and read at the same time: upgrades, and bodies that are large, of
	// unknown size or wait for a 100 Continue. Its DialContext and its limits on idle connections hold for all.
	Standard *http.Transport

	idle pool
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !isSmall(request) {
		return t.Standard.RoundTrip(request)
	}
	if request.Body != nil {
		defer request.Body.Close()
	}
	ctx, address := request.Context(), request.URL.Host
	c := t.idle.take(address)
	if c == nil {
		dialed, err := t.Standard.DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		c = newConnection(dialed)
	}

	disarm := context.AfterFunc(ctx, c.close)
	response, err := exchange(c, request)
	if err != nil {
		disarm()
		c.close()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, err
	}
	reusable := !response.Close && !request.Close && response.StatusCode != http.StatusSwitchingProtocols
	response.Body = &replyBody{body: response.Body, finish: func(whole bool) {
		if disarm() && whole && reusable {
			t.idle.put(address, c, t.Standard.MaxIdleConnsPerHost, t.Standard.IdleConnTimeout)
		} else {
			c.close()
		}
	}}
	return response, nil
}

func isSmall(r *http.Request) bool {
	sized := r.Body == nil || (r.ContentLength > 0 && r.ContentLength <= maxBody)
	return sized && r.Header.Get("Upgrade") == "" && r.Header.Get("Expect") == ""
}

func exchange(c *connection, request *http.Request) (*http.Response, error) {
	whole := *request
	if request.Body != nil {
		// A body in memory goes out in one write with the header.
		content := make([]byte, request.ContentLength)
		if _, err := io.ReadFull(request.Body, content); err != nil {
			return nil, err
		}
		whole.Body = io.NopCloser(bytes.NewReader(content))
	}
	if err := whole.Write(c.writer); err != nil {
		return nil, err
	}
	if err := c.writer.Flush(); err != nil {
		return nil, err
	}
	for {
		response, err := http.ReadResponse(c.reader, request)
		if err != nil || response.StatusCode >= http.StatusOK || response.StatusCode == http.StatusSwitchingProtocols {
			return response, err
		}
		if trace := httptrace.ContextClientTrace(request.Context()); trace != nil && trace.Got1xxResponse != nil {
			if err := trace.Got1xxResponse(response.StatusCode, textproto.MIMEHeader(response.Header)); err != nil {
				return nil, err
			}
		}
	}
}

// replyBody lets go of the connection at the reply's end, or when it is closed before that.
type replyBody struct {
	body io.Reader
	// finish is nil once it has been called, and err is then what Read returns.
	finish func(whole bool)
	err    error
}

func (b *replyBody) Read(p []byte) (int, error) {
	if b.finish == nil {
		return 0, b.err
	}
	n, err := b.body.Read(p)
	if err != nil {
		b.end(err)
	}
	return n, err
}

// Close does not drain, since a streamed reply may never end.
func (b *replyBody) Close() error {
	switch {
	case b.finish == nil:
	case b.body == http.NoBody:
		b.end(io.EOF)
	default:
		b.end(net.ErrClosed)
	}
	return nil
}

func (b *replyBody) end(err error) {
	finish := b.finish
	b.finish, b.err = nil, err
	finish(err == io.EOF) //nolint:errorlint // Readers return it bare.
}
