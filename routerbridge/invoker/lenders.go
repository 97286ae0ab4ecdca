package invoker

import (
	"errors"
	"net"
	"syscall"

	"nswatcher/routerbridge/executorclient"
	"nswatcher/routerbridge/fissionexecutor"
)

// lender gives one call the address for each of its tries. Each address is followed by unreachable, or by free and then end.
type lender interface {
	lend() (peerAddress, error)
	// unreachable says that the address accepted no connection.
	unreachable(error)
	// free says that the reply has begun, or that the try has failed.
	free()
	// end says that the reply has ended.
	end()
	// finish says that there are no more tries.
	finish()
}

type peerAddress struct {
	hostPort string
	// isService is true if each new connection may reach another pod.
	isService bool
}

func (c *call) newLender() lender {
	if c.function.static != nil {
		return staticLender{call: c, asked: c.function.static.Call()}
	}
	return &managedLender{call: c}
}

// managedLender borrows slots from nswatcher's executor.
type managedLender struct {
	call *call
	loan executorclient.Loan
}

func (l *managedLender) lend() (_ peerAddress, err error) {
	c := l.call
	l.loan, err = c.function.source.Borrow(c.ctx, c.function.Spec.CallTimeout(), c.traceparent)
	return peerAddress{hostPort: l.loan.Address, isService: l.loan.IsService}, err
}

// unreachable has only a pod that refuses replaced, because a slow pod is not a dead pod.
func (l *managedLender) unreachable(err error) {
	if errors.Is(err, syscall.ECONNREFUSED) {
		l.loan.Refused()
		return
	}
	l.free()
	l.end()
}

func (l *managedLender) free() { l.loan.Free() }
func (l *managedLender) end()  { l.loan.End() }
func (*managedLender) finish() {}

// staticLender asks Fission's executor.
type staticLender struct {
	call  *call
	asked *fissionexecutor.Call
}

func (l staticLender) lend() (peerAddress, error) {
	address, err := l.asked.Address(l.call.ctx)
	return peerAddress{hostPort: address}, err
}

func (l staticLender) unreachable(err error) {
	failure, isNetwork := errors.AsType[net.Error](err)
	l.asked.Unreachable(isNetwork && failure.Timeout())
}

func (staticLender) free()     {}
func (staticLender) end()      {}
func (l staticLender) finish() { l.asked.Finish(l.call.ctx) }
