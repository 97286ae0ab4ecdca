// Package podhttp lets the check, status and smoke commands reach a pod's HTTP port from outside the cluster. It prefers
// port-forwarding, for which the API server needs to reach only the kubelet. It falls back to pods/proxy, for which the API
// server connects to the pod itself. Private clusters block such connections.
package podhttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
)

const loopback = "127.0.0.1"

// Client connects directly to a forwarded port, and ignores the proxy environment variables.
var Client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// Forward returns a URL on loopback that leads to the pod's port until ctx ends.
func Forward(ctx context.Context, config *rest.Config, namespace, pod string, port int) (string, error) {
	core, err := clientcorev1.NewForConfig(config)
	if err != nil {
		return "", err
	}
	target := core.RESTClient().Post().Namespace(namespace).Resource("pods").Name(pod).SubResource("portforward").URL()
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return "", err
	}
	webSocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(target, config)
	if err != nil {
		return "", err
	}
	// As with kubectl: some proxies pass only WebSockets, and older API servers speak only SPDY.
	dialer := portforward.NewFallbackDialerForStreaming(webSocket,
		spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, target), func(error) bool { return true })
	ready, ended := make(chan struct{}), make(chan error, 1)
	forwarder, err := portforward.NewOnAddressesForStreaming(dialer, []string{loopback}, []string{":" + strconv.Itoa(port)}, ctx.Done(), ready, nil, nil)
	if err != nil {
		return "", err
	}
	go func() { ended <- forwarder.ForwardPorts() }()
	select {
	case <-ready:
	case err := <-ended:
		return "", errors.Join(err, ctx.Err())
	case <-ctx.Done():
		return "", ctx.Err()
	}
	ports, err := forwarder.GetPorts()
	if err != nil {
		return "", err
	}
	return "http://" + net.JoinHostPort(loopback, strconv.Itoa(int(ports[0].Local))), nil
}

// Get reads a path from the pod's port. It uses pods/proxy for a user who may not forward ports.
func Get(ctx context.Context, config *rest.Config, namespace, pod string, port int, path string) ([]byte, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	base, forwardErr := Forward(ctx, config, namespace, pod, port)
	if forwardErr == nil {
		return get(ctx, base+path)
	}
	core, err := clientcorev1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	body, err := core.Pods(namespace).ProxyGet("http", pod, strconv.Itoa(port), path, nil).DoRaw(ctx)
	if err != nil {
		return nil, fmt.Errorf("through pods/proxy: %w; through pods/portforward: %w", err, forwardErr)
	}
	return body, nil
}

// get returns the same kind of error for a status other than 200 as a request through pods/proxy does.
func get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := Client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, apierrors.NewGenericServerResponse(response.StatusCode, http.MethodGet, schema.GroupResource{}, "", "", 0, true)
	}
	return io.ReadAll(response.Body)
}
