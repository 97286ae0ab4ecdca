package check

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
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

// printText prints the problems, worst first, and then the rest. Namespaces that the user has named precede the install.
func (r report) printText(out io.Writer, verbose bool) error {
	var text strings.Builder
	colour := wantsColour(out)
	isInstall := func(s section) bool { return !strings.HasPrefix(s.Title, namespaceTitle) }
	sections := slices.Concat(slices.DeleteFunc(slices.Clone(r.Sections), isInstall),
		slices.DeleteFunc(slices.Clone(r.Sections), func(s section) bool { return !isInstall(s) }))
	write := func(title string, findings []finding) {
		if len(findings) == 0 {
			return
		}
		text.WriteString(printable(title) + "\n")
		for _, f := range findings {
			text.WriteString(f.text(colour))
		}
		text.WriteString("\n")
	}

	for _, level := range []status{failed, unknown, warned} {
		for _, s := range sections {
			write(s.Title, s.with(level))
		}
	}
	var rest []finding
	for _, s := range sections {
		if verbose {
			write(s.Title, slices.Concat(s.with(passed), s.with(skipped)))
		} else {
			rest = slices.Concat(rest, s.summary(), s.with(skipped))
		}
	}
	write("Summary", rest)

	fmt.Fprintf(&text, "%d passed, %d warned, %d failed, %d unknown", r.Counts[passed], r.Counts[warned], r.Counts[failed], r.Counts[unknown])
	if r.Counts[skipped] > 0 {
		fmt.Fprintf(&text, ", %d skipped", r.Counts[skipped])
	}
	_, err := io.WriteString(out, text.String()+"\n")
	return err
}

func (s section) with(wanted status) []finding {
	return slices.DeleteFunc(slices.Clone(s.Findings), func(f finding) bool { return f.Status != wanted })
}

// summary names on one line the checks that found no problem at all.
func (s section) summary() []finding {
	var checks []string
	var listed []finding
	for _, f := range s.with(passed) {
		hasProblem := slices.ContainsFunc(s.Findings, func(other finding) bool { return other.Check == f.Check && other.Status != passed })
		if f.isListed {
			listed = append(listed, f)
		} else if !hasProblem && !slices.Contains(checks, f.Check) {
			checks = append(checks, f.Check)
		}
	}
	if len(checks) == 0 {
		return listed
	}
	return slices.Insert(listed, 0, finding{Status: passed, Message: s.Title + ": " + strings.Join(checks, ", ")})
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
