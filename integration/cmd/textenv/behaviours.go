package main

import (
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"nswatcher/integration/lab/echo"
)

var behaviours = map[string]http.HandlerFunc{
	"!echo":      echoRequest,
	"!record":    record,
	"!sleep":     sleep,
	"!emit":      emit,
	"!stream":    stream,
	"!websocket": echoMessages,
	"!hold":      hold,
	"!count":     count,
	"!reply":     reply,
	"!drop":      drop,
	"!idle":      closeWhenIdle,
	"!gate":      waitAtGate,
	"!exit":      exit,
	"!mirror":    mirror,
	"!unread":    leaveUnread,
	"!file":      readFile,
	"!fail":      func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "failed", http.StatusInternalServerError) },
}

func behaviour(text string) http.HandlerFunc {
	if handler, ok := behaviours[strings.TrimSpace(text)]; ok {
		return handler
	}
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

// describe reads the body to its end without keeping it.
func describe(r *http.Request, body io.Reader) echo.Request {
	hash := sha256.New()
	length, _ := io.Copy(hash, body) // a cut body shows as a short length
	return echo.Request{
		Method: r.Method, URI: r.RequestURI, Host: r.Host, Header: r.Header,
		BodyLength: length, BodySHA256: hex.EncodeToString(hash.Sum(nil)),
	}
}

func describeForLog(r *http.Request) echo.Request {
	head, _ := io.ReadAll(io.LimitReader(r.Body, 64<<10))
	call := describe(r, io.MultiReader(strings.NewReader(string(head)), r.Body))
	call.Time, call.Pod, call.Body = time.Now(), podName, string(head)
	return call
}

func logCall(call echo.Request) {
	line, _ := json.Marshal(call)
	fmt.Printf("%s%s\n", echo.LogPrefix, line)
}

func echoRequest(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(describe(r, r.Body))
}

func record(w http.ResponseWriter, r *http.Request) {
	logCall(describeForLog(r))
	_, _ = io.WriteString(w, "recorded")
}

// sleep answers after ?for=DURATION, and records the call when it ends.
func sleep(w http.ResponseWriter, r *http.Request) {
	call := describeForLog(r)
	call.Abandoned = !pause(r, "for")
	logCall(call)
	_, _ = io.WriteString(w, "slept")
}

// hold records the call when it arrives, and answers with the pod's name after ?for=DURATION.
func hold(w http.ResponseWriter, r *http.Request) {
	logCall(describeForLog(r))
	pause(r, "for")
	_, _ = io.WriteString(w, podName)
}

var inFlight atomic.Int64

// count records the call when it arrives, and answers with an echo.Visit after ?for=DURATION.
func count(w http.ResponseWriter, r *http.Request) {
	visit := echo.Visit{Pod: podName, Start: time.Now(), InFlight: inFlight.Add(1)}
	logCall(describeForLog(r))
	pause(r, "for")
	inFlight.Add(-1)
	visit.End = time.Now()
	_ = json.NewEncoder(w).Encode(visit)
}

var gate, openGate = context.WithCancel(context.Background())

// waitAtGate holds each call with ?wait until a call with ?open has come.
func waitAtGate(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Has("open") {
		openGate()
	}
	if r.URL.Query().Has("wait") {
		<-gate.Done()
	}
	_, _ = io.WriteString(w, "passed")
}

// reply answers with ?status=N and ?body=TEXT, and with each ?header=NAME:VALUE and ?trailer=NAME:VALUE.
// With ?gzip it compresses the body.
func reply(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	for _, header := range query["header"] {
		name, value, _ := strings.Cut(header, ":")
		w.Header().Add(name, value)
	}
	for _, trailer := range query["trailer"] {
		name, value, _ := strings.Cut(trailer, ":")
		w.Header().Add("Trailer", name)
		defer w.Header().Add(name, value)
	}
	var body io.Writer = w
	if query.Has("gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		compressed := gzip.NewWriter(w)
		defer func() { _ = compressed.Close() }()
		body = compressed
	}
	w.WriteHeader(cmp.Or(int(number(r, "status")), http.StatusOK))
	_, _ = io.WriteString(body, query.Get("body"))
}

// emit sends ?bytes=N bytes that do not compress and are the same every time.
func emit(w http.ResponseWriter, r *http.Request) {
	length := number(r, "bytes")
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(length, 10))
	_, _ = io.CopyN(w, rand.NewChaCha8([32]byte{}), length)
}

// stream flushes ?lines=N lines, pausing for ?every=DURATION after each.
func stream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain")
	for line := range number(r, "lines") {
		_, _ = fmt.Fprintf(w, "line %d\n", line)
		if http.NewResponseController(w).Flush() != nil || !pause(r, "every") {
			return
		}
	}
}

func echoMessages(w http.ResponseWriter, r *http.Request) {
	upgrader := websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}
	conn, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	for {
		kind, message, err := conn.ReadMessage()
		if err != nil || conn.WriteMessage(kind, message) != nil {
			return
		}
	}
}

// readFile returns ?path=FILE, such as /secrets/NAMESPACE/NAME/KEY or /configs/NAMESPACE/NAME/KEY.
func readFile(w http.ResponseWriter, r *http.Request) {
	content, err := os.ReadFile(r.URL.Query().Get("path"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	_, _ = w.Write(content)
}

func number(r *http.Request, parameter string) int64 {
	n, _ := strconv.ParseInt(r.URL.Query().Get(parameter), 10, 64)
	return n
}

// pause waits as long as the parameter says, and reports whether the client is still there.
func pause(r *http.Request, parameter string) bool {
	duration, _ := time.ParseDuration(r.URL.Query().Get(parameter))
	select {
	case <-time.After(duration):
		return true
	case <-r.Context().Done():
		return false
	}
}
