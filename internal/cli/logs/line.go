package logs

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
)

// line is one line of a container's log.
type line struct {
	// time is the container runtime's timestamp, because Fission and nswatcher format their own timestamps differently.
	time   time.Time
	origin string
	text   string
}

// parseLine parses a line that the kubelet has prefixed with a timestamp.
func parseLine(origin, raw string) (line, bool) {
	stamp, text, _ := strings.Cut(raw, " ")
	logged, err := time.Parse(time.RFC3339Nano, stamp)
	return line{time: logged, origin: origin, text: strings.TrimRightFunc(text, unicode.IsSpace)}, err == nil
}

// isAbout reports whether the line comes from the tenant's shard, or is a sidecar's line about the tenant.
func (l line) isAbout(tenant string) bool {
	quoted := `"` + tenant + `"`
	var fields map[string]json.RawMessage
	if !strings.Contains(l.text, quoted) || json.Unmarshal([]byte(l.text), &fields) != nil {
		return false
	}
	// The sidecar prepends this field to a shard's lines. The other fields come from the shard and may name any namespace.
	if rest, isShards := strings.CutPrefix(l.text, `{"shard":`); isShards {
		return strings.HasPrefix(rest, quoted)
	}
	return string(fields["namespace"]) == quoted || (fields["queue"] != nil && string(fields["name"]) == quoted)
}

// latest sorts lines by time and keeps the last count of them. A negative count keeps all.
func latest(lines []line, count int) []line {
	slices.SortStableFunc(lines, func(a, b line) int { return a.time.Compare(b.time) })
	if count < 0 || len(lines) <= count {
		return lines
	}
	return slices.Delete(lines, 0, len(lines)-count)
}

func (o options) format(l line) string {
	var text strings.Builder
	if o.timestamps {
		text.WriteString(l.time.UTC().Format("2006-01-02T15:04:05.000000000Z") + " ")
	}
	if o.prefix {
		l.text = "[" + l.origin + "] " + l.text
	}
	// A line may contain text from a tenant. JSON escapes stop it from controlling the terminal, and keep the line valid JSON.
	for _, r := range l.text {
		switch {
		case r == '\t' || r == '\r':
			text.WriteByte(' ')
		case unicode.IsPrint(r):
			text.WriteRune(r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&text, `\u%04x`, unit)
			}
		}
	}
	return text.String() + "\n"
}
