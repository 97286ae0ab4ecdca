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

	"nswatcher/agent/shard"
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
func (p *printer) list(rows []row) error {
	if p.isTable() {
		return p.table(rows)
	}
	return document(p, struct {
		Items []row `json:"items"`
	}{append([]row{}, rows...)})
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
		header := []string{"NAMESPACE", "READY", "REASON", "AGE", "TRIGGERS", "SHARDS"}
		if p.format == formatWide {
			header = append(header, "TRACE", "MESSAGE")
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
	triggers := unknown
	if r.Triggers != nil {
		triggers = strconv.Itoa(*r.Triggers)
	}
	age := duration.HumanDuration(max(0, p.now().Sub(r.Since.Time)))
	return []string{r.Name, string(r.Ready), printable(r.Reason), age, triggers, shardsCell(r.Shards), cmp.Or(r.Trace, "<none>"), printable(r.Message)}
}

// shardsCell names each component once, with its state where that is not the healthy one.
func shardsCell(shards []shardRow) string {
	if shards == nil {
		return unknown
	}
	var words []string
	seen := map[string]bool{}
	for _, s := range shards {
		word := s.Component
		if s.State != shard.Serving {
			word += "(" + string(s.State) + ")"
		}
		if !seen[word] {
			words, seen[word] = append(words, word), true
		}
	}
	return cmp.Or(printable(strings.Join(words, ",")), "<none>")
}

// printable keeps a message, which may quote a tenant, on one line and out of the terminal's controls.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
