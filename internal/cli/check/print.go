package check

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
)

var statusStyles = map[status]struct{ word, colour string }{
	passed:  {"ok     ", "32"},
	warned:  {"WARN   ", "33"},
	unknown: {"UNKNOWN", "36"},
	failed:  {"FAIL   ", "31"},
	skipped: {"skipped", "2"},
}

func wantsColour(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

func (r report) printText(out io.Writer) error {
	var text strings.Builder
	colour := wantsColour(out)
	for _, s := range r.Sections {
		text.WriteString(printable(s.Title) + "\n")
		for _, f := range s.Findings {
			text.WriteString(f.text(colour))
		}
		text.WriteString("\n")
	}
	fmt.Fprintf(&text, "%d passed, %d warned, %d failed, %d unknown", r.Counts[passed], r.Counts[warned], r.Counts[failed], r.Counts[unknown])
	if r.Counts[skipped] > 0 {
		fmt.Fprintf(&text, ", %d skipped", r.Counts[skipped])
	}
	_, err := io.WriteString(out, text.String()+"\n")
	return err
}

func (f finding) text(colour bool) string {
	word := statusStyles[f.Status].word
	if colour {
		word = "\x1b[" + statusStyles[f.Status].colour + "m" + word + "\x1b[0m"
	}
	text := "  " + word + " " + printable(f.Message) + "\n"
	if f.Symptom != "" {
		text += "          symptom: " + printable(f.Symptom) + "\n"
	}
	if f.Cure != "" {
		text += "          fix:     " + printable(f.Cure) + "\n"
	}
	return text
}

// printable replaces control characters, so that text from a tenant cannot control the terminal or forge a line.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

func (r report) printJSON(out io.Writer) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}
