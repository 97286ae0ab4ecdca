package fission

import (
	"slices"
	"strings"
)

const (
	// RouterFlag tells a trigger component where the router is.
	RouterFlag = "--routerUrl"
	// DefaultRouterURL applies without that flag.
	DefaultRouterURL = "http://router.fission"
)

// Flag returns the value of a flag, such as "--routerUrl", in a command line of fission-bundle, or "".
func Flag(args []string, flag string) string {
	if i, prefix := findFlag(args, flag); i >= 0 {
		return strings.TrimPrefix(args[i], prefix)
	}
	return ""
}

// WithFlag replaces a flag or adds it. It never repeats one, which Fission 1.20 and 1.21 reject.
func WithFlag(args []string, flag, value string) []string {
	i, prefix := findFlag(args, flag)
	if i < 0 {
		return slices.Concat(args, []string{flag, value})
	}
	args = slices.Clone(args)
	args[i] = prefix + value
	return args
}

// findFlag returns the index of the argument with the flag's last value, and the text before the value in that argument.
// It accepts every spelling that Go's flag package does.
func findFlag(args []string, flag string) (index int, prefix string) {
	for i, arg := range slices.Backward(args) {
		switch name, _, hasValue := strings.Cut(arg, "="); {
		case name != flag && "-"+name != flag:
		case hasValue:
			return i, name + "="
		case i+1 < len(args):
			return i + 1, ""
		}
	}
	return -1, ""
}
