package executor

import (
	"context"
	"net"
	"net/http"
	"syscall"
	"testing"
	"time"
)

// pipeServer serves HTTP over connections in memory, so that tests can run on synctest's clock.
type pipeServer struct {
	server   *http.Server
	accepted chan net.Conn
	closed   chan struct{}
}

func servePipes(t *testing.T, handler http.Handler) *pipeServer {
	t.Helper()
	s := &pipeServer{server: &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}, accepted: make(chan net.Conn), closed: make(chan struct{})}
	go func() { _ = s.server.Serve(s) }()
	t.Cleanup(func() { _ = s.server.Close() })
	return s
}

func (s *pipeServer) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case s.accepted <- server:
		return client, nil
	case <-s.closed:
		return nil, syscall.ECONNREFUSED
	}
}

func (s *pipeServer) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *pipeServer) Close() error {
	close(s.closed)
	return nil
}

func (*pipeServer) Addr() net.Addr { return &net.TCPAddr{} }
