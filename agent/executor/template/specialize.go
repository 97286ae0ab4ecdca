package template

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
)

// SpecializeRequest is what Fission's fetcher takes to load a function. It is the same from Fission 1.20 to 1.22.
type SpecializeRequest struct {
	FetchReq struct {
		FetchType   int                 `json:"fetchType"`
		Package     metav1.ObjectMeta   `json:"package"`
		Filename    string              `json:"filename"`
		Secrets     []fission.Reference `json:"secretList"`
		ConfigMaps  []fission.Reference `json:"configMapList"`
		KeepArchive bool                `json:"keeparchive"`
	}
	LoadReq struct {
		FilePath         string `json:"filepath"`
		FunctionName     string `json:"functionName"`
		FunctionMetadata metav1.ObjectMeta
		EnvVersion       int `json:"envVersion"`
	}
}

const fetchDeployment = 1

// Specialize returns the request that loads a function. inputs is the digest for InputsAnnotation.
func Specialize(function *fission.Function, environment *fission.Environment, inputs string) (r SpecializeRequest) {
	switch {
	case environment.Spec.Version < 2:
		r.FetchReq.Filename = "user"
	case environment.Spec.IsShared():
		// The fetcher skips a file that it has, so new code needs a new name.
		r.FetchReq.Filename = string(function.UID) + "-" + inputs
	default:
		r.FetchReq.Filename = "deployarchive"
	}
	code := function.Spec.Package.Reference
	r.FetchReq.FetchType, r.FetchReq.Package = fetchDeployment, metav1.ObjectMeta{Namespace: code.Namespace, Name: code.Name, ResourceVersion: code.ResourceVersion}
	r.FetchReq.Secrets, r.FetchReq.ConfigMaps, r.FetchReq.KeepArchive = function.Spec.Secrets, function.Spec.ConfigMaps, environment.Spec.KeepArchive
	r.LoadReq.FilePath, r.LoadReq.FunctionName = codeFolder+"/"+r.FetchReq.Filename, function.Spec.Package.EntryPoint
	r.LoadReq.FunctionMetadata, r.LoadReq.EnvVersion = function.ObjectMeta, environment.Spec.Version
	return r
}
