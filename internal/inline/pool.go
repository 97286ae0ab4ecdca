package inline

import (
	"bufio"
	"errors"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

type connection struct {
	conn      net.Conn
	reader    *bufio.Reader
	writer    *bufio.Writer
	idleSince time.Time
}

func newConnection(conn net.Conn) *connection {
	return &connection{conn: conn, reader: bufio.NewReader(conn), writer: bufio.NewWriter(conn)}
}

func (c *connection) close() { _ = c.conn.Close() }

// isSilent is false if the server has closed the connection, or has sent what nobody asked for.
func (c *connection) isSilent() bool {
	socket, ok := c.conn.(syscall.Conn)
	if !ok || c.reader.Buffered() > 0 {
		return false
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	var found error
	err = raw.Control(func(fd uintptr) { _, found = syscall.Read(int(fd), make([]byte, 1)) }) //nolint:gosec // A descriptor fits.
	return err == nil && errors.Is(found, syscall.EAGAIN)
}

// pool holds idle connections by address, the most recently used last.
type pool struct {
	mu       sync.Mutex
	idle     map[string][]*connection
	sweeping bool
}

// take returns nil if no connection is fit for a request.
func (p *pool) take(address string) *connection {
	for {
		c := p.pop(address)
		if c == nil || c.isSilent() {
			return c
		}
		c.close()
	}
}

func (p *pool) pop(address string) *connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.idle[address]
	if len(idle) == 0 {
		return nil
	}
	last := len(idle) - 1
	c := idle[last]
	p.idle[address] = slices.Delete(idle, last, last+1)
	return c
}

func (p *pool) put(address string, c *connection, most int, timeout time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle[address]) >= most {
		c.close()
		return
	}
	if p.idle == nil {
		p.idle = map[string][]*connection{}
	}
	c.idleSince = time.Now()
	p.idle[address] = append(p.idle[address], c)
	if !p.sweeping {
		p.sweeping = true
		time.AfterFunc(timeout, func() { p.sweep(timeout) })
	}
}

// sweep closes what has been idle for the timeout, and comes again while anything is left.
func (p *pool) sweep(timeout time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for address, idle := range p.idle {
		p.idle[address] = slices.DeleteFunc(idle, func(c *connection) bool {
			expired := time.Since(c.idleSince) >= timeout
			if expired {
				c.close()
			}
			return expired
		})
		if len(p.idle[address]) == 0 {
			delete(p.idle, address)
		}
	}
	if p.sweeping = len(p.idle) > 0; p.sweeping {
		time.AfterFunc(timeout, func() { p.sweep(timeout) })
	}
}
