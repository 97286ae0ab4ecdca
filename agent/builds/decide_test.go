package builds

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"nswatcher/internal/fission"
)

func packageJSON(source, deployment, status string) string {
	return fmt.Sprintf(`{"apiVersion":"fission.io/v1","kind":"Package","metadata":{"namespace":"a","name":"p","resourceVersion":"7","generation":12345678},
		"spec":{"environment":{"namespace":"a","name":"go"},"source":{"literal":%q,"checksum":{}},"deployment":{"url":%q}},"status":{"buildstatus":%q}}`, source, deployment, status)
}

func newPackage(t require.TestingT, source, deployment, status string) *fission.Package {
	p := &fission.Package{}
	require.NoError(t, json.Unmarshal([]byte(packageJSON(source, deployment, status)), p))
	return p
}

func stamped(p *fission.Package, s stamp) *fission.Package {
	p.Annotations = map[string]string{stampAnnotation: s.String()}
	return p
}

func TestWhenAPackageIsBuilt(t *testing.T) {
	const nothing, onlyStamp = "nothing", ""
	v1 := stampFor(newPackage(t, "v1", "out1", ""))
	edited := func(status string, edit func(*fission.Package)) *fission.Package {
		p := stamped(newPackage(t, "v1", "out1", status), v1)
		edit(p)
		return p
	}
	for name, c := range map[string]struct {
		p                         *fission.Package
		isBeingBuilt, cannotBuild bool
		want                      string
	}{
		"the same source":                {p: stamped(newPackage(t, "v1", "out1", "succeeded"), v1), want: nothing},
		"the same source, which failed":  {p: stamped(newPackage(t, "v1", "out1", "failed"), v1), want: nothing},
		"a new source":                   {p: stamped(newPackage(t, "v2", "out1", "succeeded"), v1), want: "pending"},
		"a new source after a failure":   {p: stamped(newPackage(t, "v2", "out1", "failed"), v1), want: "pending"},
		"a new source and no builder":    {p: stamped(newPackage(t, "v2", "out1", "succeeded"), v1), cannotBuild: true, want: nothing},
		"a new source during a build":    {p: stamped(newPackage(t, "v2", "out1", "running"), v1), isBeingBuilt: true, want: nothing},
		"a new command":                  {p: edited("succeeded", func(p *fission.Package) { p.Spec.BuildCommand = "make" }), want: "pending"},
		"another Environment":            {p: edited("succeeded", func(p *fission.Package) { p.Spec.Environment.Name = "node" }), want: "pending"},
		"a late Environment":             {p: edited("failed", func(p *fission.Package) { p.Status.BuildLog = `environment does not exist: "go"` }), want: "pending"},
		"an archive of the owner's":      {p: stamped(newPackage(t, "v2", "own", "succeeded"), v1), want: onlyStamp},
		"built before there were stamps": {p: newPackage(t, "v1", "out1", "succeeded"), want: onlyStamp},
		"interrupted before stamps":      {p: newPackage(t, "v1", "", "running"), want: "pending"},
		"never meant to be built":        {p: newPackage(t, "v1", "own", "none"), want: nothing},
		"a source replaces the archive":  {p: newPackage(t, "v1", "", "none"), want: "pending"},
		"no source":                      {p: newPackage(t, "", "own", "succeeded"), want: nothing},
		"already asked for":              {p: stamped(newPackage(t, "v2", "out1", "pending"), v1), want: nothing},
	} {
		next, isNeeded := decide(c.p, c.isBeingBuilt, !c.cannotBuild)
		if !isNeeded {
			next.status = nothing
		}
		assert.Equal(t, c.want, next.status, name)
	}
}

func TestABuildThatIsAlwaysInterruptedFailsWithAReason(t *testing.T) {
	var last change
	var statuses []string
	for range maxAttempts {
		last, _ = decide(stamped(newPackage(t, "v1", "", "running"), last.stamp), false, true)
		statuses = append(statuses, last.status)
	}
	assert.Equal(t, []string{"pending", "pending", "failed"}, statuses)
	assert.Contains(t, last.why, "interrupted 3 times")
	assert.Zero(t, last.stamp.Interruptions, "a rebuild gets all attempts again")
}

// The model's builder manager is Fission's: it builds what is pending, and cannot record a result over an edit.
func TestTheLastSourceIsBuiltAndThenNothingIsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source, output, status := "v0", "", fission.BuildPending
		var s stamp
		var isBeingBuilt, wasEdited bool
		interruptions := 0
		current := func() *fission.Package { return stamped(newPackage(t, source, output, status), s) }
		steps := map[string]func(){
			"apply": func() {
				next := rapid.SampledFrom([]string{"v0", "v1", "v2"}).Draw(t, "source")
				source, wasEdited = next, wasEdited || next != source
			},
			"crash": func() { isBeingBuilt = false },
			"keeper": func() {
				if next, isNeeded := decide(current(), isBeingBuilt, true); isNeeded {
					require.NotEmpty(t, next.status)
					if status == fission.BuildRunning {
						interruptions++
					} else {
						require.NotEqual(t, stampFor(current()).Inputs, s.Inputs, "an unchanged source is built again")
					}
					s, status = next.stamp, next.status
				}
			},
			"shard": func() {
				switch {
				case status == fission.BuildPending:
					before := s
					if s = stampFor(current()); s.Inputs == before.Inputs {
						s.Interruptions = before.Interruptions
					}
					status, isBeingBuilt, wasEdited = fission.BuildRunning, true, false
				case isBeingBuilt && !wasEdited:
					output, status, isBeingBuilt = "built-"+source, fission.BuildSucceeded, false
					s = stampFor(current())
				default:
					isBeingBuilt = false
				}
			},
		}
		for _, step := range rapid.SliceOf(rapid.SampledFrom([]string{"apply", "crash", "keeper", "shard"})).Draw(t, "steps") {
			steps[step]()
		}
		for range 4 {
			steps["keeper"]()
			steps["shard"]()
		}
		_, isNeeded := decide(current(), false, true)
		require.False(t, isNeeded)
		if status == fission.BuildFailed {
			require.GreaterOrEqual(t, interruptions, maxAttempts)
		} else {
			require.Equal(t, fission.BuildSucceeded+" built-"+source, status+" "+output)
		}
	})
}
