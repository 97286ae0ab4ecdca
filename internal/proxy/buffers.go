package proxy

import "sync"

// Buffers is an httputil.BufferPool of buffers of one size.
type Buffers struct {
	Size int
	free sync.Pool
}

// Get returns a buffer of Size bytes.
func (p *Buffers) Get() []byte {
	if buffer, ok := p.free.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, p.Size)
}

// Put takes back what Get returned.
func (p *Buffers) Put(buffer []byte) { p.free.Put(&buffer) }
