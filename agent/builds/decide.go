package builds

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

const (
	stampAnnotation = names.AnnotationPrefix + "build"
	// maxAttempts keeps a build that crashes its builder manager from running for ever.
	maxAttempts = 3
	// noEnvironment is how Fission's log of a build begins if the Package was created before its Environment.
	noEnvironment = "environment does not exist"
)

// stamp is what a Package held at its latest build.
type stamp struct {
	// Inputs and Output are digests of what a build reads, and of the deployment archive.
	Inputs string `json:"inputs"`
	Output string `json:"output,omitempty"`
	// Run identifies a build that has begun and not ended.
	Run string `json:"run,omitempty"`
	// Interruptions counts the builds of these inputs that never ended.
	Interruptions int `json:"interruptions,omitempty"`
}

// stampFor describes the Package as it is now.
func stampFor(p *fission.Package) stamp {
	spec := p.Spec
	inputs := sha256.Sum256(fmt.Appendf(nil, "%q", []string{spec.Source.Digest(), spec.BuildCommand, spec.Environment.Namespace, spec.Environment.Name}))
	return stamp{Inputs: hex.EncodeToString(inputs[:16]), Output: spec.Deployment.Digest()}
}

// stampOn returns the zero stamp for a Package that has none, or a damaged one.
func stampOn(p *fission.Package) (s stamp) {
	if json.Unmarshal([]byte(p.Annotations[stampAnnotation]), &s) != nil {
		return stamp{}
	}
	return s
}

func (s stamp) String() string {
	text, _ := json.Marshal(s)
	return string(text)
}

// change is a write to a Package. If status is empty, it only sets the stamp.
type change struct {
	stamp       stamp
	status, why string
}

// decide takes whether a shard of this process is building the Package, and whether its Environment has a builder.
func decide(p *fission.Package, isBeingBuilt, canBuild bool) (_ change, isNeeded bool) {
	last, current, status := stampOn(p), stampFor(p), p.Status.Build
	build := func(why string) (change, bool) { return change{current, fission.BuildPending, why}, true }
	switch {
	case status == "" || status == fission.BuildPending || (status == fission.BuildRunning && isBeingBuilt):
		return change{}, false
	case status == fission.BuildRunning:
		return afterInterruption(last, current), true
	case !canBuild || p.Spec.Source.Digest() == "":
		return change{}, false
	case status != fission.BuildFailed && current.Output == "":
		return build("The Package has a source and no deployment archive, so it is built.")
	case status == fission.BuildNone:
		return change{}, false
	case status == fission.BuildFailed && strings.HasPrefix(p.Status.BuildLog, noEnvironment):
		return build("The Package's Environment has been created, so it is built again.")
	case last.Inputs == "" || last.Output != current.Output:
		// The deployment archive is from before nswatcher kept stamps, or is its owner's own. Either is taken to match the source.
		return change{stamp: current}, true
	case last.Inputs != current.Inputs:
		return build(inputsChanged)
	default:
		return change{}, false
	}
}

const inputsChanged = "The Package's source, build command or Environment has changed, so it is built again."

// afterInterruption also covers a Package that was edited during its build, whose result Fission then cannot record.
func afterInterruption(last, current stamp) change {
	if last.Inputs != "" && last.Inputs != current.Inputs {
		return change{current, fission.BuildPending, inputsChanged}
	}
	if last.Interruptions+1 >= maxAttempts {
		return change{current, fission.BuildFailed, fmt.Sprintf(
			"The build was interrupted %d times, because the builder manager stopped or the Package was edited. To try again, run: fission package rebuild.", maxAttempts)}
	}
	current.Interruptions = last.Interruptions + 1
	return change{current, fission.BuildPending, "The build was interrupted, so it starts again."}
}
