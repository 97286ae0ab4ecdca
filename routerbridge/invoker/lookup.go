package invoker

import (
	"context"
	"net"
	"sync/atomic"
	"time"
)

// lookupLifetime is well below the 5 to 30 s for which cluster DNS lets its answers be kept.
const lookupLifetime = time.Second

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// lookup remembers where the name of a function's Service leads. Go's resolver has no cache, and asking
// DNS for each connection doubles a warm call's latency.
type lookup struct{ last atomic.Pointer[answer] }

type answer struct {
	name, address string
	expires       time.Time
}

// dial looks the name up again once its address has failed.
func (l *lookup) dial(ctx context.Context, dial dialFunc, name string) (net.Conn, error) {
	if known := l.last.Load(); known != nil && known.name == name && time.Now().Before(known.expires) {
		conn, err := dial(ctx, "tcp", known.address)
		if err != nil {
			l.last.CompareAndSwap(known, nil)
		}
		return conn, err
	}
	conn, err := dial(ctx, "tcp", name)
	if err == nil {
		l.last.Store(&answer{name: name, address: conn.RemoteAddr().String(), expires: time.Now().Add(lookupLifetime)})
	}
	return conn, err
}
