// Command lab does for the Makefile what the tests do through package lab. It runs under `cluster exec`.
package main

import (
	"errors"
	"fmt"
	"os"

	"nswatcher/integration/lab"
)

const usage = `usage: lab install VERSION     install Fission and this checkout's nswatcher
       lab trace NAMESPACE     draw the trace of a namespace's onboarding
       lab targets ADDRESS     serve Prometheus its scrape targets
       lab collector ADDRESS   take spans over OTLP, and pass them to Jaeger
       lab proxy URL           serve a bare reverse proxy to URL, and print its own URL`

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	commands := map[string]func(string) error{
		"install": install, "trace": drawOnboarding, "targets": serveTargets, "collector": serveCollector, "proxy": serveProxy,
	}
	if len(args) != 2 || commands[args[0]] == nil {
		return errors.New(usage)
	}
	if err := lab.Connect(); err != nil {
		return err
	}
	return commands[args[0]](args[1])
}

func install(fission string) error {
	return lab.Converge(lab.Install{Fission: fission, ChartDefaults: true})
}
