package main

import (
	"io"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"nswatcher/integration/lab/echo"
)

var podName, _ = os.Hostname()

// lingerIfAsked stands in for the preStop hook that keeps a real environment serving through its grace period.
// This image's /bin/sleep ends after three seconds.
func lingerIfAsked(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.RawQuery, "linger") {
		signal.Ignore(syscall.SIGTERM)
		w.Header().Set(echo.PodHeader, podName)
	}
}

// exit answers with the pod's name. With ?exit it ends the process instead.
func exit(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Has("exit") {
		os.Exit(1)
	}
	_, _ = io.WriteString(w, podName)
}
