package shard

import (
	"bytes"
	"encoding/json"
	"io"
	"regexp"
	"strings"
	"time"
)

const (
	maxLineBytes         = 64 << 10
	maxFatalMessageBytes = 300
	// The relay pauses after a small read, so that a shard that logs every request does not wake it for
	// every line. The pipe buffers 64 kB meanwhile.
	smallRead = 16 << 10
	readPause = 20 * time.Millisecond
)

var klogError = regexp.MustCompile(`^E\d{4} `)

// logRelay passes a shard's output on as JSON lines that name its namespace.
type logRelay struct {
	out       io.Writer
	namespace string
	mute      func(line []byte) bool
	partial   []byte
	// fatalMessage is the panic or fatal error, if there was one. Read it after the process has exited.
	fatalMessage string
}

func (r *logRelay) Write(output []byte) (int, error) {
	for piece := range bytes.Lines(output) {
		r.partial = append(r.partial, piece...)
		if piece[len(piece)-1] == '\n' || len(r.partial) >= maxLineBytes {
			r.flush()
		}
	}
	if len(output) < smallRead {
		time.Sleep(readPause)
	}
	return len(output), nil
}

func (r *logRelay) flush() {
	line := bytes.TrimSpace(r.partial)
	r.partial = r.partial[:0]
	if len(line) == 0 || (r.mute != nil && r.mute(line)) {
		return
	}
	r.recordFatalMessage(line)
	if !bytes.HasPrefix(line, []byte(`{"`)) || !json.Valid(line) {
		line, _ = json.Marshal(map[string]string{"msg": string(line)})
	}
	// A namespace's name needs no escaping. One write keeps the lines of many shards apart.
	_, _ = io.WriteString(r.out, `{"shard":"`+r.namespace+`",`+string(line[1:])+"\n")
}

func (r *logRelay) recordFatalMessage(line []byte) {
	var message string
	switch {
	case bytes.HasPrefix(line, []byte("panic: ")), bytes.HasPrefix(line, []byte("fatal error: ")):
		message = string(line)
	case bytes.Contains(line, []byte(`"level":"fatal"`)):
		var record struct {
			Message string `json:"msg"`
			Error   string `json:"error"`
		}
		_ = json.Unmarshal(line, &record)
		message = strings.TrimSuffix(record.Message+": "+record.Error, ": ")
	default:
		return
	}
	r.fatalMessage = strings.ToValidUTF8(message[:min(len(message), maxFatalMessageBytes)], "")
}

// isError recognizes the error lines of zap and klog.
func isError(line []byte) bool {
	return bytes.Contains(line, []byte(`"level":"error"`)) || klogError.Match(line)
}
