// Package buffers pools copy buffers, so that a proxy does not allocate one for each request.
// The router bridge, the invoker and the executor's gateway use it.
package buffers

import "sync"

// Pool is an httputil.BufferPool of buffers of one size.
type Pool struct {
	Size int
	free sync.Pool
}

// Get returns a buffer of Size bytes.
func (p *Pool) Get() []byte {
	if buffer, ok := p.free.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, p.Size)
}

// Put takes back what Get returned.
func (p *Pool) Put(buffer []byte) { p.free.Put(&buffer) }
