package routes

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"

	"github.com/gorilla/mux"
)

// filler stands for "any text" in a sample path. A real route is unlikely to contain it.
const filler = "~"

var errCapturingGroup = errors.New("it has a capturing group, which would crash Fission's router: write (?:pattern) for (pattern)")

// pattern is a compiled path template of gorilla/mux, which is what Fission's router matches with.
type pattern struct {
	// steps lead to the pattern's node in the index.
	steps []step
	// open is true if a path may go on after the last step.
	open bool
	// check is a regexp that the path must also match. It is nil if the steps alone decide.
	check *regexp.Regexp
	// sample is a path that the pattern matches and that narrower patterns are unlikely to.
	sample string
}

// step stands for one segment of a path.
type step struct {
	kind stepKind
	text string
}

type stepKind int

const (
	equals     stepKind = iota // the segment is text
	startsWith                 // the segment starts with text
	notEmpty                   // the segment is one variable with no pattern
)

// compilePattern reads a template as a whole path or, if it ends in a slash, as a prefix.
func compilePattern(template string, prefix bool) (*pattern, error) {
	if !strings.HasPrefix(template, "/") {
		return nil, errors.New("it must start with a slash")
	}
	var expression string
	if strings.ContainsAny(template, "{}") {
		var err error
		if expression, err = muxExpression(template, prefix); err != nil {
			return nil, err
		}
	}

	p := &pattern{open: prefix}
	segments := splitSegments(template[1:])
	if prefix {
		segments = segments[:len(segments)-1]
	}
	needsCheck, variableDepth := false, false
	for _, segment := range segments {
		next, sample, spans := readSegment(segment)
		p.sample += "/" + sample
		if !variableDepth {
			p.steps = append(p.steps, next)
		}
		needsCheck = needsCheck || next.kind == startsWith
		variableDepth = variableDepth || spans
	}
	if prefix {
		p.sample += "/" + filler + "/" + filler
	}
	if variableDepth {
		p.open = true
	}
	if needsCheck {
		p.check = regexp.MustCompile(expression)
	}
	return p, nil
}

// muxExpression returns a template's regexp. It uses mux, so that it accepts exactly the templates that Fission does.
func muxExpression(template string, prefix bool) (expression string, err error) {
	defer func() {
		if recover() != nil {
			err = errCapturingGroup
		}
	}()
	if expression, err = muxRoute(template, prefix).GetPathRegexp(); err != nil {
		return "", fmt.Errorf("it does not compile (%w): write variables as {name} or {name:regexp}", err)
	}
	return expression, nil
}

func muxRoute(template string, prefix bool) *mux.Route {
	if prefix {
		return mux.NewRouter().PathPrefix(template)
	}
	return mux.NewRouter().Path(template)
}

// splitSegments splits at the slashes outside braces.
func splitSegments(template string) []string {
	var segments []string
	for {
		end := indexOutsideBraces(template, '/')
		if end < 0 {
			return append(segments, template)
		}
		segments, template = append(segments, template[:end]), template[end+1:]
	}
}

func indexOutsideBraces(text string, wanted byte) int {
	depth := 0
	for i := range len(text) {
		switch {
		case text[i] == wanted && depth == 0:
			return i
		case text[i] == '{':
			depth++
		case text[i] == '}':
			depth--
		}
	}
	return -1
}

// readSegment reads one segment of a valid template. spans is true if a variable can match a slash.
func readSegment(segment string) (next step, sample string, spans bool) {
	lead, rest, hasVariable := strings.Cut(segment, "{")
	if !hasVariable {
		return step{equals, segment}, segment, false
	}
	next, sample = step{startsWith, lead}, lead
	for hasVariable {
		end := indexOutsideBraces(rest, '}')
		_, expression, hasPattern := strings.Cut(rest[:end], ":")
		if !hasPattern && len(segment) == end+len("{}") {
			return step{kind: notEmpty}, filler, false
		}
		if !hasPattern {
			sample += filler
		} else if tree, err := syntax.Parse(expression, syntax.Perl); err == nil {
			sample, spans = sample+sampleOf(tree), spans || matchesSlash(tree)
		} else {
			spans = true
		}
		lead, rest, hasVariable = strings.Cut(rest[end+1:], "{")
		sample += lead
	}
	return next, sample, spans
}

func matchesSlash(tree *syntax.Regexp) bool {
	switch tree.Op {
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return true
	case syntax.OpLiteral:
		return slices.Contains(tree.Rune, '/')
	case syntax.OpCharClass:
		return inClass(tree.Rune, '/')
	default:
		return slices.ContainsFunc(tree.Sub, matchesSlash)
	}
}

func inClass(ranges []rune, r rune) bool {
	for bounds := range slices.Chunk(ranges, 2) {
		if bounds[0] <= r && r <= bounds[1] {
			return true
		}
	}
	return false
}

// sampleOf makes a text that an expression matches, unless it has assertions that cannot hold.
func sampleOf(tree *syntax.Regexp) string {
	switch tree.Op {
	case syntax.OpLiteral:
		return string(tree.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return filler
	case syntax.OpCharClass:
		for r := rune(filler[0]); r > ' '; r-- {
			if inClass(tree.Rune, r) {
				return string(r)
			}
		}
		return string(slices.Max(append(tree.Rune, unicode.MaxASCII)))
	case syntax.OpAlternate, syntax.OpStar, syntax.OpPlus, syntax.OpQuest:
		return sampleOf(tree.Sub[0])
	case syntax.OpRepeat:
		return strings.Repeat(sampleOf(tree.Sub[0]), tree.Min)
	default:
		var sample strings.Builder
		for _, part := range tree.Sub {
			sample.WriteString(sampleOf(part))
		}
		return sample.String()
	}
}

// matches tests a path against this pattern alone. It is for validation; requests are matched through the index.
func (p *pattern) matches(requestPath string) bool {
	if p.check != nil {
		return p.check.MatchString(requestPath)
	}
	rest := requestPath
	for _, next := range p.steps {
		if rest == "" {
			return false
		}
		var segment string
		segment, rest = cutSegment(rest)
		if (next.kind == equals && segment != next.text) || (next.kind == notEmpty && segment == "") {
			return false
		}
	}
	return p.open == (rest != "")
}

// cutSegment splits "/a/b" into "a" and "/b".
func cutSegment(requestPath string) (segment, rest string) {
	if end := strings.IndexByte(requestPath[1:], '/'); end >= 0 {
		return requestPath[1 : end+1], requestPath[end+1:]
	}
	return requestPath[1:], ""
}

// isClean is false for the paths that Fission's router redirects before it looks at any route.
func isClean(requestPath string) bool {
	if requestPath == "/" {
		return true
	}
	trimmed := strings.TrimSuffix(requestPath, "/")
	return len(trimmed) > 1 && trimmed[0] == '/' && path.Clean(trimmed) == trimmed
}
