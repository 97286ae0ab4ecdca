package fissionexecutor

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
)

const (
	// serviceLifetime is how long a Service's address is used before the executor is asked again.
	serviceLifetime = time.Minute
	// sharedFor is how long new calls wait for the answer to an earlier question, which may never come.
	sharedFor = 30 * time.Second
	// releaseWait is how long a call lets the previous one's release go first. Otherwise the executor would
	// find the pod busy, and start another or make the call wait a second.
	releaseWait = 50 * time.Millisecond
)

var errNoAddress = errors.New("the answer of Fission's executor is empty")

// Source gives out the addresses of one version of a Function.
type Source struct {
	client   *Client
	function *fission.Function
	// question is the whole Function, because the executor reads it from the request.
	question []byte

	// held counts the slots that the executor takes for busy, and releasing those of them whose call has ended.
	held, releasing atomic.Int64

	service atomic.Pointer[service]
	asking  singleflight.Group
}

type service struct {
	address string
	expires time.Time
}

// Source needs the Function with its labels, annotations and whole spec.
func (c *Client) Source(function *fission.Function) *Source {
	question, _ := json.Marshal(function) // It has been decoded from JSON.
	return &Source{client: c, function: function, question: question}
}

func (s *Source) isPooled() bool { return s.function.Spec.IsPooled() }

func (s *Source) useOf(address string) use {
	f := s.function
	return use{
		Function:     metav1.ObjectMeta{Namespace: f.Namespace, Name: f.Name, UID: f.UID, ResourceVersion: f.ResourceVersion, Generation: f.Generation},
		ExecutorType: f.Spec.Invoke.Execution.ExecutorType, Address: address,
	}
}

func (s *Source) ask(ctx context.Context) (string, error) {
	if s.function.Spec.TimeoutSeconds > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.function.Spec.CallTimeout())
		defer cancel()
	}
	address, err := s.client.post(ctx, addressPath, s.question)
	if err == nil && address == "" {
		return "", errNoAddress
	}
	return address, err
}

func (s *Source) takePod(ctx context.Context) (string, error) {
	mayAsk := func() bool {
		return s.releasing.Load() == 0 || s.held.Load() < int64(max(s.function.Spec.RequestsPerPod, 1))
	}
	if !mayAsk() {
		released := s.releasing.Load()
		s.client.released.AwaitFor(ctx, releaseWait, func() bool { return mayAsk() || s.releasing.Load() < released })
	}
	address, err := s.ask(ctx)
	if err == nil {
		s.held.Add(1)
	}
	return address, err
}

func (s *Source) releasePod(ctx context.Context, address string) {
	s.releasing.Add(1)
	s.client.release(ctx, s.useOf(address), func() {
		s.held.Add(-1)
		s.releasing.Add(-1)
	})
}

// findService asks once for all the calls that are waiting, so no one of them may cancel the question.
func (s *Source) findService(ctx context.Context) (*service, error) {
	if known := s.service.Load(); known != nil && time.Now().Before(known.expires) {
		return known, nil
	}
	answer := s.asking.DoChan("", func() (any, error) {
		defer time.AfterFunc(sharedFor, func() { s.asking.Forget("") }).Stop()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), max(s.function.Spec.CallTimeout(), s.function.Spec.SpecializationTimeout()))
		defer cancel()
		address, err := s.ask(ctx)
		found := &service{address: address, expires: time.Now().Add(serviceLifetime)}
		if err == nil {
			s.service.Store(found)
		}
		return found, err
	})
	select {
	case result := <-answer:
		found, _ := result.Val.(*service)
		return found, result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Call chooses the address for each try of one call. It is not safe for concurrent use.
type Call struct {
	source *Source
	// address is empty if the next try needs a new one. failures counts the tries that it has had.
	address  string
	failures int
	service  *service
	// pods stay taken until Finish, so that the executor does not offer a dead one again.
	pods []string
}

// Call begins a call, which must be ended with Finish.
func (s *Source) Call() *Call { return &Call{source: s} }

// Address returns where to connect next.
func (c *Call) Address(ctx context.Context) (_ string, err error) {
	switch {
	case c.address != "":
	case c.source.isPooled():
		if c.address, err = c.source.takePod(ctx); err != nil {
			return "", err
		}
		c.pods = append(c.pods, c.address)
	default:
		if c.service, err = c.source.findService(ctx); err != nil {
			return "", err
		}
		c.address = c.service.address
	}
	return withBrackets(c.address), nil
}

// Unreachable says that the last address accepted no connection. A Service refuses until it has an endpoint,
// and a pod may only be slow, so these get several tries.
func (c *Call) Unreachable(isTimeout bool) {
	if c.failures++; c.failures < c.source.client.TriesPerAddress && (isTimeout || c.service != nil) {
		return
	}
	if c.service != nil {
		c.source.service.CompareAndSwap(c.service, nil) // It may have been scaled to zero.
	}
	c.address, c.failures, c.service = "", 0, nil
}

// Finish says that the reply has begun, or the call has failed.
func (c *Call) Finish(ctx context.Context) {
	for _, pod := range c.pods {
		c.source.releasePod(ctx, pod)
	}
	if c.service != nil {
		c.source.client.tap(c.source.useOf("http://" + c.service.address))
	}
}

// withBrackets mends an IPv6 address, which the executor writes as fd00::5:8888.
func withBrackets(address string) string {
	last := strings.LastIndexByte(address, ':')
	if last == strings.IndexByte(address, ':') || strings.HasPrefix(address, "[") {
		return address
	}
	return net.JoinHostPort(address[:last], address[last+1:])
}
