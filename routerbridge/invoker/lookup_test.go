package invoker

import (
	"context"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

type connectedTo struct {
	net.Conn
	address string
}

func (c connectedTo) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(c.address))
}

func TestANameIsLookedUpOnceASecondAndAfterAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const name, first, second = "f.team:80", "10.0.0.1:80", "[fd00::2]:80"
		var l lookup
		service := first
		dialled := func(to string) (asked string) {
			_, _ = l.dial(t.Context(), func(_ context.Context, _, address string) (net.Conn, error) {
				if asked = address; address != to && address != service {
					return nil, syscall.ECONNREFUSED
				}
				return connectedTo{address: service}, nil
			}, to)
			return asked
		}

		assert.Equal(t, name, dialled(name))
		time.Sleep(lookupLifetime - time.Nanosecond)
		assert.Equal(t, first, dialled(name))
		time.Sleep(time.Nanosecond)
		assert.Equal(t, name, dialled(name), "use does not keep an answer alive")

		service = second
		assert.Equal(t, []string{first, name, second}, []string{dialled(name), dialled(name), dialled(name)})
		assert.Equal(t, "other.team:80", dialled("other.team:80"))
	})
}
