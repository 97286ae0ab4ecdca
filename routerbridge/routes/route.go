package routes

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gorilla/mux"

	"nswatcher/internal/fission"
)

// route is one entry of the index. A trigger has one, or two if it is a prefix with no final slash.
type route struct {
	*pattern
	trigger  *fission.HTTPTrigger
	methods  []string
	template string
	// reader returns the mux route that extracts path variables. It is nil for a template without variables.
	reader func() *mux.Route
	// host is empty for a route that takes any host, and for one that has a hostPattern.
	host        string
	hostPattern *regexp.Regexp
	// rank is rankStatic in a static namespace, and otherwise equals form.
	rank, form rank
	// needsFission is true for a static trigger that only Fission's own router can serve.
	needsFission bool
	// prefixLength is the number of characters that a prefix covers.
	prefixLength int
	// These two are set when the route is indexed. See claim for since.
	set   *triggerSet
	since int64
}

type rank int

const (
	rankStatic rank = iota
	rankExact
	rankTemplate
	rankPrefix
)

// compareRoutes puts the more specific route first, which decides inside one namespace. It reads nothing but the triggers, so every replica agrees.
func compareRoutes(a, b *route) int {
	hostless := func(r *route) int { return 1 - min(len(r.trigger.Spec.Host), 1) }
	if order := cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.form, b.form), cmp.Compare(b.prefixLength, a.prefixLength), hostless(a)-hostless(b)); order != 0 {
		return order
	}
	// Of one trigger's two routes, Fission tries the one without the final slash first.
	return cmp.Or(compareAge(a.trigger, b.trigger), cmp.Compare(len(a.template), len(b.template)))
}

// compareAge puts the older trigger first.
func compareAge(a, b *fission.HTTPTrigger) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// variables extracts the path variables of a matching request. It uses mux, so that the values are the same as in Fission.
func (r *route) variables(request *http.Request) map[string]string {
	var match mux.RouteMatch
	if r.reader != nil {
		r.reader().Match(request, &match)
	}
	return match.Vars
}

func methodsOf(spec fission.HTTPTriggerSpec) []string {
	var methods []string
	for _, method := range append([]string{spec.Method}, spec.Methods...) {
		if method = strings.ToUpper(method); method != "" && !slices.Contains(methods, method) {
			methods = append(methods, method)
		}
	}
	return methods
}

// compileRoutes makes the routes that Fission's router would, the widest first.
func compileRoutes(trigger *fission.HTTPTrigger) ([]*route, error) {
	spec := trigger.Spec
	template := spec.Path()
	base := route{trigger: trigger, methods: methodsOf(spec), host: spec.Host, rank: rankExact}
	if strings.Contains(template, "{") {
		base.rank = rankTemplate
	}

	var routes []*route
	add := func(template string, prefix bool) (err error) {
		next := base
		next.form = base.rank
		if next.template = template; strings.Contains(template, "{") {
			next.reader = sync.OnceValue(func() *mux.Route { return muxRoute(template, prefix) })
		}
		next.pattern, err = compilePattern(template, prefix)
		routes = append(routes, &next)
		return err
	}
	if spec.Prefix != "" {
		prefix := strings.TrimSuffix(template, "/") + "/"
		base.rank, base.prefixLength = rankPrefix, widthOf(prefix)
		if err := add(prefix, true); err != nil {
			return nil, err
		}
	}
	if spec.Prefix == "" || !strings.HasSuffix(template, "/") {
		if err := add(template, false); err != nil {
			return nil, err
		}
	}
	return routes, nil
}

// widthOf is a template's length without its variables, so that a long variable name or pattern gains no precedence.
func widthOf(template string) int {
	width := 0
	for {
		literal, rest, _ := strings.Cut(template, "{")
		width += len(literal)
		end := indexOutsideBraces(rest, '}')
		if end < 0 {
			return width
		}
		template = rest[end+1:]
	}
}

// compileStatic makes the routes of a static trigger, which come before all managed ones.
// It returns none if Fission could not compile the trigger either.
func compileStatic(trigger *fission.HTTPTrigger) []*route {
	routes, err := compileRoutes(trigger)
	if err != nil {
		return nil
	}
	var hostPattern *regexp.Regexp
	if strings.ContainsAny(trigger.Spec.Host, "{}") {
		if hostPattern = compileHost(trigger.Spec.Host); hostPattern == nil {
			return nil
		}
	}
	for _, r := range routes {
		r.rank, r.needsFission = rankStatic, validateFields(trigger.Spec) != ""
		if hostPattern != nil {
			r.host, r.hostPattern = "", hostPattern
		}
	}
	return routes
}

// compileHost returns nil for a template that mux rejects, by an error or by a panic.
func compileHost(template string) *regexp.Regexp {
	defer func() { _ = recover() }()
	if mux.NewRouter().Host(template).GetError() != nil {
		return nil
	}
	expression := "^"
	for {
		literal, rest, hasVariable := strings.Cut(template, "{")
		expression += regexp.QuoteMeta(literal)
		if !hasVariable {
			return regexp.MustCompile(expression + "(?::.*)?$")
		}
		end := indexOutsideBraces(rest, '}')
		_, variable, _ := strings.Cut(rest[:end], ":")
		expression, template = expression+"(?:"+cmp.Or(variable, "[^.]+")+")", rest[end+1:]
	}
}
