package fission

import (
	"slices"
	"strings"
)

// Flag returns the value of a flag, such as "--routerUrl", in a command line of fission-bundle.
func Flag(args []string, flag string) (value string, found bool) {
	for i, arg := range args {
		if value, found := strings.CutPrefix(arg, flag+"="); found {
			return value, true
		}
		if arg == flag && i+1 < len(args) {
			return args[i+1], true
		}
	}
	return "", false
}

// WithFlag replaces a flag or adds it. It never repeats one, which Fission 1.20 and 1.21 reject.
func WithFlag(args []string, flag, value string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		if strings.HasPrefix(arg, flag+"=") {
			args[i] = flag + "=" + value
			return args
		}
		if arg == flag && i+1 < len(args) {
			args[i+1] = value
			return args
		}
	}
	return append(args, flag, value)
}
