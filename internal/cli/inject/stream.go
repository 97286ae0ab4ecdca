package inject

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"nswatcher/internal/injection"
)

// maxInput bounds a stream of manifests. Fission's chart with its CRDs is under 3 MiB.
const maxInput = 32 << 20

var (
	byteOrderMark = []byte("\ufeff")
	// YAML reserves these markers at the start of a line, even inside a scalar.
	markerPattern  = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)
	fillerPattern  = regexp.MustCompile(`^(%[^\r]*|(---|\.\.\.)?\s*(#[^\r]*)?)\s*$`)
	locatedPattern = regexp.MustCompile(`(?s)^.*?line (\d+): (.*)$`)
)

// document is one YAML or JSON document. Concatenating all documents reproduces the input exactly.
type document struct {
	// lead is the marker, comments and blank lines before the content.
	lead, body []byte
	// line is the line number at which body starts.
	line int
}

// rewriter injects manifests.
type rewriter struct{ injection.Config }

// manifests injects Fission's workloads in a stream of YAML or JSON, and keeps every other byte.
// It also returns how many of Fission's workloads it saw.
func (c rewriter) manifests(input io.Reader) ([]byte, int, error) {
	text, err := io.ReadAll(io.LimitReader(input, maxInput+1))
	if err != nil {
		return nil, 0, err
	}
	if len(text) > maxInput {
		return nil, 0, fmt.Errorf("the input is over %d MiB: pass Fission's manifests alone", maxInput>>20)
	}
	// PowerShell writes redirected output as UTF-16.
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
		return nil, 0, fmt.Errorf("decoding the input: %w", err)
	}

	var output []byte
	number, workloads := 0, 0
	for _, d := range split(text) {
		output = append(output, d.lead...)
		if len(d.body) == 0 {
			continue
		}
		number++
		body, found, err := c.rewrite(d.body)
		if err != nil {
			return nil, 0, d.locate(number, err)
		}
		output, workloads = append(output, body...), workloads+found
	}
	return output, workloads, nil
}

func split(text []byte) []document {
	var documents []document
	var current document
	number := 0
	for line := range bytes.Lines(text) {
		number++
		// Concatenated files may each start with a byte order mark.
		bare := bytes.TrimPrefix(line, byteOrderMark)
		if len(current.body) > 0 && markerPattern.Match(bare) {
			documents, current = append(documents, splitJSON(current)...), document{}
		}
		if len(current.body) == 0 && fillerPattern.Match(bare) {
			current.lead = append(current.lead, line...)
			continue
		}
		if len(current.body) == 0 {
			current.line = number
			if markerPattern.Match(bare) {
				content := len(line) - len(bytes.TrimLeft(bare[len("---"):], " \t"))
				current.lead, line = append(current.lead, line[:content]...), line[content:]
			}
		}
		current.body = append(current.body, line...)
	}
	return append(documents, splitJSON(current)...)
}

// splitJSON splits JSON values that follow one another without "---", as jq prints them.
func splitJSON(d document) []document {
	var documents []document
	for {
		decoder := json.NewDecoder(bytes.NewReader(d.body))
		if decoder.Decode(new(json.RawMessage)) != nil {
			break
		}
		rest := bytes.TrimLeft(d.body[decoder.InputOffset():], " \t\r\n")
		if !bytes.HasPrefix(rest, []byte("{")) {
			break
		}
		first := d.body[:len(d.body)-len(rest)]
		documents = append(documents, document{lead: d.lead, body: first, line: d.line})
		d = document{body: rest, line: d.line + bytes.Count(first, []byte("\n"))}
	}
	return append(documents, d)
}

// locate converts the line number in a parser's error from one in the document to one in the whole input.
func (d document) locate(number int, err error) error {
	line := d.line
	if match := locatedPattern.FindStringSubmatch(err.Error()); match != nil {
		if within, parseErr := strconv.Atoi(match[1]); parseErr == nil {
			line, err = d.line+within-1, errors.New(match[2])
		}
	}
	return fmt.Errorf("document %d, line %d: %w", number, line, err)
}
