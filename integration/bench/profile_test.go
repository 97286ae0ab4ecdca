package bench

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// profile says where a cost goes, by kind of process.
type profile struct {
	Name   string             `json:"name"`
	Unit   string             `json:"unit"`
	Shares map[string]float64 `json:"shares"`
}

func (r *result) profile(name, unit string, shares map[string]float64, count float64) {
	p := profile{Name: name, Unit: unit, Shares: map[string]float64{}}
	for kind, share := range shares {
		if share > 0 {
			p.Shares[kind] = share / count
		}
	}
	r.Profiles = append(r.Profiles, p)
}

func (p profile) String() string {
	kinds := slices.SortedFunc(maps.Keys(p.Shares), func(a, b string) int { return cmp.Compare(p.Shares[b], p.Shares[a]) })
	total, parts := 0.0, make([]string, len(kinds))
	for i, kind := range kinds {
		total, parts[i] = total+p.Shares[kind], kind+" "+rounded(p.Shares[kind])
	}
	return fmt.Sprintf("%s %s: %s", rounded(total), p.Unit, strings.Join(parts, ", "))
}

// cpuMeter sums the milliseconds of CPU that each kind of process in the lab has used.
type cpuMeter map[string]float64

func (m cpuMeter) during(work func()) {
	before := readCPU()
	work()
	for directory, after := range readCPU() {
		m[after.kind] += after.milliseconds - before[directory].milliseconds
	}
}

type cpuReading struct {
	kind         string
	milliseconds float64
}

func readCPU() map[string]cpuReading {
	const millisecondsPerTick, userField, systemField = 10, 11, 12
	readings := map[string]cpuReading{}
	directories, _ := filepath.Glob("/proc/[0-9]*")
	for _, directory := range directories {
		stat, _ := os.ReadFile(directory + "/stat")
		_, rest, _ := strings.Cut(string(stat), ") ")
		if fields := strings.Fields(rest); len(fields) > systemField {
			user, _ := strconv.ParseFloat(fields[userField], 64)
			system, _ := strconv.ParseFloat(fields[systemField], 64)
			readings[directory] = cpuReading{kindOf(directory), (user + system) * millisecondsPerTick}
		}
	}
	return readings
}

const fissionRouter, executorSidecar = "Fission's router", "executor's sidecar"

func kindOf(directory string) string {
	command, _ := os.ReadFile(directory + "/cmdline")
	args := strings.Split(string(command), "\x00")
	switch program := filepath.Base(args[0]); {
	case program == "nswatcher" && slices.Contains(args, "--routerPort"):
		return "router's sidecar"
	case program == "nswatcher" && slices.Contains(args, "--executorPort"):
		return executorSidecar
	case program == "nswatcher":
		return "other sidecars and injector"
	case program == "fission-bundle" && slices.Contains(args, "--routerPort"):
		return fissionRouter
	case program == "fission-bundle" && slices.Contains(args, "--executorPort"):
		return "Fission's executor"
	case program == "fission-bundle":
		return "rest of Fission"
	case program == "kube-apiserver", program == "etcd":
		return "API server and etcd"
	case program == "lab" && slices.Contains(args, "proxy"):
		return "bare proxy"
	case program == "server":
		return "function"
	default:
		return "rest of the lab"
	}
}
