package status

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/api/usage"
)

const (
	formatTable = "table"
	formatWide  = "wide"
	formatJSON  = "json"
	formatYAML  = "yaml"

	unknown   = "<unknown>"
	columnGap = 3
)

var formats = []string{formatTable, formatWide, formatJSON, formatYAML}

// printer remembers the table's widths, so that a watch's later rows line up with the first.
type printer struct {
	out    io.Writer
	format string
	now    func() time.Time
	widths []int
}

// list prints rows as one document.
func (p *printer) list(rows []row, budgets []capacity) error {
	if !p.isTable() {
		return document(p, struct {
			Items    []row      `json:"items"`
			Capacity []capacity `json:"capacity,omitempty"`
		}{append([]row{}, rows...), budgets})
	}
	err := p.table(rows)
	if line := capacityLine(budgets); err == nil && line != "" && len(rows) > 0 {
		_, err = fmt.Fprintf(p.out, "\n%s\n", printable(line))
	}
	return err
}

// stream prints a document for each row, as "kubectl get --watch" does.
func (p *printer) stream(rows []row) error {
	if p.isTable() {
		return p.table(rows)
	}
	for _, r := range rows {
		if p.format == formatYAML {
			if _, err := io.WriteString(p.out, "---\n"); err != nil {
				return err
			}
		}
		if err := document(p, r); err != nil {
			return err
		}
	}
	return nil
}

func (p *printer) isTable() bool { return p.format == formatTable || p.format == formatWide }

func document[T any](p *printer, value T) error {
	if p.format == formatJSON {
		encoder := json.NewEncoder(p.out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	text, err := yaml.Marshal(value)
	if err != nil {
		return err
	}
	_, err = p.out.Write(text)
	return err
}

func (p *printer) table(rows []row) error {
	var lines [][]string
	if p.widths == nil && len(rows) > 0 {
		header := []string{"NAMESPACE", "READY", "REASON", "AGE", "TRIGGERS", "SHARDS", "CALLS", "ERRORS", "IN-FLIGHT", "MEMORY", "REFUSED-TRIGGERS"}
		if p.format == formatWide {
			header = append(header, "REFUSED-CALLS", "TRACE", "MESSAGE")
		}
		lines, p.widths = append(lines, header), make([]int, len(header))
	}
	for _, r := range rows {
		lines = append(lines, p.cells(r)[:len(p.widths)])
	}
	for _, cells := range lines {
		for i, cell := range cells {
			p.widths[i] = max(p.widths[i], len(cell))
		}
	}
	var text strings.Builder
	for _, cells := range lines {
		last := len(cells) - 1
		for i, cell := range cells[:last] {
			fmt.Fprintf(&text, "%-*s", p.widths[i]+columnGap, cell)
		}
		text.WriteString(cells[last] + "\n")
	}
	_, err := io.WriteString(p.out, text.String())
	return err
}

func (p *printer) cells(r row) []string {
	reason := r.Reason
	if r.Suspended && reason != reasons.Suspended {
		reason += "," + reasons.Suspended
	}
	calls := func(count func(usage.Calls) int64) string {
		return ifKnown(r.Calls, func(c usage.Calls) string { return strconv.FormatInt(count(c), 10) })
	}
	return []string{
		r.Name, string(r.Ready), printable(reason), duration.HumanDuration(max(0, p.now().Sub(r.Since.Time))),
		ifKnown(r.Triggers, strconv.Itoa), shardsCell(r.Shards),
		calls(func(c usage.Calls) int64 { return c.Total }),
		calls(func(c usage.Calls) int64 { return c.Errors }),
		calls(func(c usage.Calls) int64 { return c.InFlight }),
		ifKnown(r.MemoryBytes, mebibytes), ifKnown(r.RefusedTriggers, refusalsCell),
		calls(func(c usage.Calls) int64 { return c.Refused }),
		cmp.Or(r.Trace, "<none>"), printable(r.Message),
	}
}

func ifKnown[T any](value *T, format func(T) string) string {
	if value == nil {
		return unknown
	}
	return format(*value)
}

func refusalsCell(refusals condition.Refusals) string {
	var words []string
	for _, refusal := range refusals.First {
		words = append(words, refusal.Name+"("+refusal.Reason+")")
	}
	if more := refusals.Count - len(words); more > 0 {
		words = append(words, "+"+strconv.Itoa(more))
	}
	return cmp.Or(printable(strings.Join(words, ",")), "<none>")
}

// shardsCell lists each component once, and adds the state of any shard that is not serving.
func shardsCell(shards []shardRow) string {
	if shards == nil {
		return unknown
	}
	var words []string
	seen := map[string]bool{}
	for _, s := range shards {
		word := s.Component
		if s.State != usage.Serving {
			word += "(" + string(s.State) + ")"
		}
		if !seen[word] {
			words, seen[word] = append(words, word), true
		}
	}
	return cmp.Or(printable(strings.Join(words, ",")), "<none>")
}

// printable replaces control characters, so that text from a tenant stays on one line and cannot control the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
