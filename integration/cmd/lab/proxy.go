package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
)

// serveProxy is the least that a proxy made of net/http can do for a call. The benchmarks compare the bridge with it.
func serveProxy(target string) error {
	parsed, err := url.Parse(target)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())
	return http.Serve(listener, &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(parsed) },
		Transport: &http.Transport{MaxIdleConnsPerHost: 100, DisableCompression: true},
	})
}
