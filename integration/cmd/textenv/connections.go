package main

import (
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"strings"
	"time"
)

// drop records the call. With ?drop it then closes the connection without an answer, as a crashing function does.
func drop(w http.ResponseWriter, r *http.Request) {
	logCall(describeForLog(r))
	if r.URL.Query().Has("drop") {
		panic(http.ErrAbortHandler)
	}
	_, _ = io.WriteString(w, "recorded")
}

// closeWhenIdle serves the connection itself, and closes it once it has been idle for ?idle=DURATION.
//
// With ?announce it says so in a Keep-Alive header, as Node does. It then closes only when a request arrives too late,
// so that a proxy that keeps the connection too long loses the race every time, and not once in a thousand.
func closeWhenIdle(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	for {
		idle, _ := time.ParseDuration(r.URL.Query().Get("idle"))
		expiry, header := time.Now().Add(idle), ""
		deadline := expiry
		if r.URL.Query().Has("announce") {
			deadline, header = time.Time{}, fmt.Sprintf("Keep-Alive: timeout=%.0f\r\n", idle.Seconds())
		}
		_, err := fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n%s\r\nok", header)
		if err != nil || r.Close || conn.SetReadDeadline(deadline) != nil {
			return
		}
		if _, err := buffered.Peek(1); err != nil || deadline.IsZero() && time.Now().After(expiry) {
			return
		}
		_ = conn.SetReadDeadline(time.Time{})
		if r, err = http.ReadRequest(buffered.Reader); err != nil {
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
	}
}

// mirror starts its reply before it has read any of the body, and then sends the body back.
func mirror(w http.ResponseWriter, r *http.Request) {
	controller := http.NewResponseController(w)
	w.Header().Set("Content-Type", "application/octet-stream")
	if controller.EnableFullDuplex() == nil && controller.Flush() == nil {
		_, _ = io.Copy(w, r.Body)
	}
}

// leaveUnread serves the connection as a hand-written server might. It never reads a body, so on a
// connection that is used again it takes the last request's body for the start of the next request.
func leaveUnread(w http.ResponseWriter, r *http.Request) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	reader := textproto.NewReader(buffered.Reader)
	for line := r.Method + " " + r.RequestURI; ; line = strings.TrimSuffix(line, " HTTP/1.1") {
		if _, err := fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(line), line); err != nil {
			return
		}
		if line, err = reader.ReadLine(); err != nil {
			return
		}
		if _, err := reader.ReadMIMEHeader(); err != nil {
			return
		}
	}
}
