package shard

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// killAfter is how long a process has to exit by itself.
const killAfter = 2 * time.Second

var errExited = errors.New("it exited")

type process struct {
	pid int
	// alive ends when the process has exited or been told to.
	alive context.Context
	// stop asks the process to exit. The first cause given is the one that wait returns.
	stop   context.CancelCauseFunc
	exited chan struct{}
	log    *logRelay
}

func startProcess(ctx context.Context, instance *Instance, options Options) (*process, error) {
	alive, stop := context.WithCancelCause(ctx)
	p := &process{
		alive: alive, stop: stop, exited: make(chan struct{}),
		log: &logRelay{out: os.Stderr, namespace: instance.Namespace, mute: func(line []byte) bool {
			// Fission logs its own shutdown as errors, each with a stack trace.
			return ctx.Err() != nil && isError(line)
		}},
	}
	command := exec.CommandContext(alive, options.Command[0], instance.Args...) //nolint:gosec // It is the Fission container's own command.
	command.Env = instance.Env
	command.Stdout, command.Stderr = p.log, p.log
	command.SysProcAttr = dieWithParent()
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = killAfter
	if err := command.Start(); err != nil {
		stop(err)
		return nil, fmt.Errorf("it could not start: %w", err)
	}
	p.pid = command.Process.Pid
	go func() {
		defer close(p.exited)
		_ = command.Wait()
		p.log.flush()
		stop(fmt.Errorf("%w (%s)", errExited, command.ProcessState))
	}()
	return p, nil
}

// wait returns why the process ended, including its fatal message if it exited by itself.
func (p *process) wait() error {
	<-p.exited
	cause := context.Cause(p.alive)
	if errors.Is(cause, errExited) && p.log.fatalMessage != "" {
		return fmt.Errorf("%w after %q", cause, p.log.fatalMessage)
	}
	return cause
}

// privateMemory leaves out the pages of Fission's binary, which all shards share.
func (p *process) privateMemory() (int64, bool) {
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.pid))
	if err != nil {
		return 0, false
	}
	var size, resident, shared int64
	if _, err := fmt.Sscan(string(statm), &size, &resident, &shared); err != nil {
		return 0, false
	}
	return (resident - shared) * int64(os.Getpagesize()), true
}
