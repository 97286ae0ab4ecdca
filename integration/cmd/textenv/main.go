// Command textenv is the lab's Fission environment. A function is a text, and calling it returns that text,
// unless the text names one of the behaviours in behaviours.go.
//
// Given an argument, it serves that text at once, as a container function. Run as /build, it is the build command.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"nswatcher/integration/lab/echo"
)

func main() {
	if filepath.Base(os.Args[0]) == "build" {
		if err := build(os.Getenv("SRC_PKG"), os.Getenv("DEPLOY_PKG")); err != nil {
			log.Fatal(err)
		}
		return
	}
	if filepath.Base(os.Args[0]) == "sleep" { // Fission's preStop hook runs it, and real environments have it.
		pause, _ := time.ParseDuration(os.Args[len(os.Args)-1] + "s")
		time.Sleep(min(pause, 3*time.Second)) // The default of six minutes would hold up the tests.
		return
	}
	var env environment
	if len(os.Args) > 1 {
		if err := env.load(os.Args[1]); err != nil {
			log.Fatal(err)
		}
	}
	log.Fatal(http.ListenAndServe(":8888", &env))
}

// environment uses no ServeMux, which would clean the paths that tests want to see.
type environment struct {
	function atomic.Pointer[http.HandlerFunc]
	// shared maps a UID to its function, where allowedFunctionsPerContainer is infinite.
	shared sync.Map
}

// load takes as long as the code says, and fails if the code says so.
func (e *environment) load(text string) error {
	if rest, slow := strings.CutPrefix(text, "!slow "); slow {
		delay, code, _ := strings.Cut(rest, " ")
		duration, err := time.ParseDuration(delay)
		if err != nil {
			return err
		}
		time.Sleep(duration)
		text = code
	}
	if strings.TrimSpace(text) == "!broken" {
		return errors.New("SyntaxError: this function does not load")
	}
	function := behaviour(text)
	e.function.Store(&function)
	return nil
}

func (e *environment) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if function := e.function.Load(); function != nil {
		lingerIfAsked(w, r)
		(*function)(w, r)
	} else if function, found := e.shared.Load(r.Header.Get("X-Fission-Function-Uid")); found {
		w.Header().Set(echo.PodHeader, podName)
		function.(http.HandlerFunc)(w, r)
	} else if err := e.specialize(r); err != nil {
		log.Print(err)
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func (e *environment) specialize(r *http.Request) error {
	request := struct {
		FilePath         string
		FunctionMetadata struct{ UID string }
	}{FilePath: "/userfunc/user"}
	switch r.URL.Path {
	case "/healthz":
		return nil
	case "/specialize":
	case "/v2/specialize":
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			return err
		}
	default:
		return errors.New("not specialized")
	}
	text, err := readCode(request.FilePath)
	if err != nil {
		return err
	}
	// Code that shares a pod is named after its function.
	if uid := request.FunctionMetadata.UID; uid != "" && strings.Contains(request.FilePath, uid) {
		e.shared.Store(uid, behaviour(text))
		return nil
	}
	return e.load(text)
}

// readCode reads a file, or the first file of an unpacked archive.
func readCode(path string) (string, error) {
	if entries, err := os.ReadDir(path); err == nil && len(entries) > 0 {
		return readCode(filepath.Join(path, entries[0].Name()))
	}
	text, err := os.ReadFile(path)
	return string(text), err
}

// build turns the source TEXT into a function that answers "built: TEXT". The source "!fail" does not build.
func build(source, target string) error {
	text, err := readCode(source)
	if err != nil {
		return err
	}
	if strings.HasPrefix(text, "!fail") {
		return errors.New("the source asks the build to fail")
	}
	fmt.Printf("building %d bytes\n", len(text))
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(target, "function"), []byte("built: "+text), 0o644)
}
