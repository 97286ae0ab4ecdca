package status

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// omitsSidecars leaves out the columns that only an administrator can read.
	omitsSidecars bool
	// listsFunctions adds a table of the functions.
	listsFunctions bool
	widths         []int
}

// list prints rows as one document.
func (p *printer) list(rows []row, budgets []capacity) error {
	if !p.isTable() {
		return document(p, struct {
			Items    []row      `json:"items"`
			Capacity []capacity `json:"capacity,omitempty"`
		}{append([]row{}, rows...), budgets})
	}
	if len(rows) == 0 {
		return nil
	}
	parts := []string{p.table(rows)}
	if p.listsFunctions {
		parts = append(parts, p.functionTable(rows))
	}
	var notes string
	if i := slices.IndexFunc(rows, func(r row) bool { return !r.CallsSince.IsZero() }); i >= 0 {
		notes = "CALLS and ERRORS start again with each router pod. The newest started " + p.ago(rows[i].CallsSince) + " ago.\n"
	}
	if line := capacityLine(budgets); line != "" {
		notes += printable(line) + "\n"
	}
	parts = slices.DeleteFunc(append(parts, notes), func(part string) bool { return part == "" })
	_, err := io.WriteString(p.out, strings.Join(parts, "\n"))
	return err
}

// stream prints a document for each row, as "kubectl get --watch" does.
func (p *printer) stream(rows []row) error {
	if p.isTable() {
		_, err := io.WriteString(p.out, p.table(rows))
		return err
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

// column is one column of the table of namespaces.
type column struct {
	title string
	cell  func(row) string
}

func (p *printer) columns() []column {
	calls := func(count func(usage.Calls) int64) func(row) string {
		return func(r row) string {
			return ifKnown(r.Calls, func(c usage.Calls) string { return strconv.FormatInt(count(c), 10) })
		}
	}
	var columns []column
	add := func(isShown bool, more ...column) {
		if isShown {
			columns = append(columns, more...)
		}
	}
	add(true,
		column{"NAMESPACE", func(r row) string { return r.Name }},
		column{"READY", func(r row) string { return string(r.Ready) }},
		column{"REASON", reasonCell},
		column{"AGE", func(r row) string { return p.ago(r.ManagedSince) }},
		column{"TRIGGERS", func(r row) string { return ifKnown(r.Triggers, strconv.Itoa) }})
	add(!p.omitsSidecars,
		column{"SHARDS", func(r row) string { return shardsCell(r.Shards) }},
		column{"CALLS", calls(func(c usage.Calls) int64 { return c.Total })},
		column{"ERRORS", calls(func(c usage.Calls) int64 { return c.Errors })},
		column{"IN-FLIGHT", calls(func(c usage.Calls) int64 { return c.InFlight })},
		column{"MEMORY", func(r row) string { return ifKnown(r.MemoryBytes, mebibytes) }})
	add(true,
		column{"REFUSED-TRIGGERS", func(r row) string { return ifKnown(r.RefusedTriggers, refusalsCell) }},
		column{"FAILING-FUNCTIONS", func(r row) string { return failingCell(r.Functions) }})
	add(p.format == formatWide && !p.omitsSidecars,
		column{"REFUSED-CALLS", calls(func(c usage.Calls) int64 { return c.Refused })})
	add(p.format == formatWide,
		column{"SINCE", func(r row) string { return p.ago(r.Since) }},
		column{"TRACE", func(r row) string { return cmp.Or(r.Trace, "<none>") }},
		column{"MESSAGE", func(r row) string { return printable(r.Message) }})
	return columns
}

// table starts with the header the first time that it has rows.
func (p *printer) table(rows []row) string {
	columns, lines := p.columns(), make([][]string, 1+len(rows))
	for _, c := range columns {
		lines[0] = append(lines[0], c.title)
		for i, r := range rows {
			lines[1+i] = append(lines[1+i], c.cell(r))
		}
	}
	if p.widths == nil && len(rows) > 0 {
		p.widths = make([]int, len(columns))
		return aligned(lines, p.widths)
	}
	return aligned(lines[1:], p.widths)
}

// aligned first widens the columns that are too narrow for the lines.
func aligned(lines [][]string, widths []int) string {
	for _, cells := range lines {
		for i, cell := range cells {
			widths[i] = max(widths[i], len(cell))
		}
	}
	var text strings.Builder
	for _, cells := range lines {
		last := len(cells) - 1
		for i, cell := range cells[:last] {
			fmt.Fprintf(&text, "%-*s", widths[i]+columnGap, cell)
		}
		text.WriteString(cells[last] + "\n")
	}
	return text.String()
}

func (p *printer) ago(then metav1.Time) string {
	return duration.HumanDuration(max(0, p.now().Sub(then.Time)))
}

func reasonCell(r row) string {
	if r.Suspended && r.Reason != reasons.Suspended {
		return printable(r.Reason + "," + reasons.Suspended)
	}
	return printable(r.Reason)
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
