package main

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	"nswatcher/integration/lab"
)

// pagesHost is conda-forge's older jaeger-query, which cannot take OTLP but has the pages that the Go module lacks.
const pagesHost = "127.0.0.1:16687"

// serveJaegerUI puts Jaeger's pages and the lab's Jaeger's API at one address.
func serveJaegerUI(address string) error {
	mux := http.NewServeMux()
	mux.Handle("/api/", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: strings.TrimPrefix(lab.JaegerURL, "http://")}))
	mux.Handle("/", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: pagesHost}))
	return http.ListenAndServe(address, mux)
}
