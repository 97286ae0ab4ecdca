package injector

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"
)

// Together these must fit in the chart's terminationGracePeriodSeconds.
const (
	// shutdownDelay covers the time for which a Service still sends connections to a deleted pod.
	shutdownDelay   = 5 * time.Second
	shutdownTimeout = 3 * time.Second
)

func listenAndServe(ctx context.Context, port int, handler http.Handler, secure *tls.Config, delay time.Duration) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf(":%d", port))
	if err != nil {
		return err
	}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	return serve(ctx, listener, handler, delay)
}

// serve keeps serving for delay after ctx ends. Meanwhile each response tells the client to close its
// connection. Closing idle connections ourselves would race with the API server's next request on
// them, which it does not retry.
func serve(ctx context.Context, listener net.Listener, handler http.Handler, delay time.Duration) error {
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if ctx.Err() != nil {
				w.Header().Set("Connection", "close")
			}
			handler.ServeHTTP(w, r)
		}),
		ReadTimeout: 30 * time.Second, IdleTimeout: 90 * time.Second,
		// HTTP/2 would keep a stopping replica waiting on the API server's idle connection.
		Protocols: new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	time.Sleep(delay)
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if err := server.Shutdown(stopping); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close()
}
