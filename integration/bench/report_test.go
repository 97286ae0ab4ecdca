package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

type report struct {
	Date    string    `json:"date"`
	CPU     string    `json:"cpu"`
	Cores   int       `json:"cores"`
	Results []*result `json:"results"`
}

type result struct {
	Name     string    `json:"name"`
	Series   []*series `json:"series"`
	Verdicts []verdict `json:"targets"`
	Profiles []profile `json:"profiles,omitempty"`
	Curve    []point   `json:"curve,omitempty"`
}

type series struct {
	Name    string    `json:"name"`
	Unit    string    `json:"unit"`
	Median  float64   `json:"median"`
	Min     float64   `json:"min"`
	Max     float64   `json:"max"`
	Samples []float64 `json:"samples"`
}

type verdict struct {
	What   string  `json:"what"`
	Value  float64 `json:"value"`
	Unit   string  `json:"unit"`
	Target string  `json:"target"`
	Met    bool    `json:"met"`
}

func newReport() *report {
	r := &report{Date: time.Now().UTC().Format(time.DateOnly), CPU: runtime.GOARCH, Cores: runtime.NumCPU()}
	info, _ := os.ReadFile("/proc/cpuinfo")
	if model := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); model != nil {
		r.CPU = string(model[1])
	}
	return r
}

func (r *result) series(name, unit string) *series {
	s := &series{Name: name, Unit: unit}
	r.Series = append(r.Series, s)
	return s
}

func (s *series) add(value float64) {
	s.Samples = append(s.Samples, value)
	sorted := slices.Sorted(slices.Values(s.Samples))
	n := len(sorted)
	s.Min, s.Median, s.Max = sorted[0], (sorted[(n-1)/2]+sorted[n/2])/2, sorted[n-1]
}

func (s *series) addTime(d time.Duration) { s.add(milliseconds(d)) }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func (r *result) atMost(what string, value, limit float64, unit string) {
	r.Verdicts = append(r.Verdicts, verdict{what, value, unit, fmt.Sprint("≤ ", limit), value <= limit})
}

func (r *result) ratioAtMost(ours, peer *series, limit float64) {
	r.atMost(ours.Name+" ÷ "+peer.Name, ours.Median/peer.Median, limit, "×")
}

func (r *result) ratioAtLeast(ours, peer *series, limit float64) {
	ratio := ours.Median / peer.Median
	r.Verdicts = append(r.Verdicts, verdict{ours.Name + " ÷ " + peer.Name, ratio, "×", fmt.Sprint("≥ ", limit), ratio >= limit})
}

func (r *report) markdown() string {
	var figures, targets, profiles strings.Builder
	for _, result := range r.Results {
		for _, s := range result.Series {
			fmt.Fprintf(&figures, "| %s | %s | %s %s | %s–%s | %d |\n",
				result.Name, s.Name, rounded(s.Median), s.Unit, rounded(s.Min), rounded(s.Max), len(s.Samples))
		}
		for _, p := range result.Profiles {
			fmt.Fprintf(&profiles, "| %s | %s | %s |\n", result.Name, p.Name, p)
		}
		for _, v := range result.Verdicts {
			outcome := "**missed**"
			if v.Met {
				outcome = "met"
			}
			fmt.Fprintf(&targets, "| %s | %s | %s %s | %s | %s |\n", result.Name, v.What, rounded(v.Value), v.Unit, v.Target, outcome)
		}
	}
	return fmt.Sprintf("Measured on %s, on %d cores of %s.\n\n", r.Date, r.Cores, r.CPU) +
		"| benchmark | what | median | range | samples |\n|---|---|---|---|---|\n" + figures.String() +
		"\n| benchmark | what | value | target | |\n|---|---|---|---|---|\n" + targets.String() +
		"\n| benchmark | profile | |\n|---|---|---|\n" + profiles.String()
}

// rounded keeps three digits, and uses no exponent.
func rounded(value float64) string {
	if math.Abs(value) >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

func (r *report) save(directory string) error {
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err := errors.Join(err, os.MkdirAll(directory, 0o755)); err != nil {
		return err
	}
	files := map[string]string{"results.json": string(encoded) + "\n", "results.md": r.markdown()}
	for _, result := range r.Results {
		if result.Curve != nil {
			files["scale.svg"] = plot(result.Curve)
		}
	}
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(directory, name), []byte(content), 0o644))
	}
	return err
}
