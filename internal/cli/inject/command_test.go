package inject

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"
)

const (
	router = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: router # the front door
spec:
  template:
    metadata:
      labels: {svc: router}
    spec:
      fieldFromTheFuture: 12345678901234567
      serviceAccountName: fission-router
      containers:
      - name: router
        # pinned by hand
        image: "bundle:1"
        command: ["/fission-bundle"]
        args: ["--routerPort", "8888"]
`
	bystander = `# a comment
kind:   ConfigMap   # odd spacing
data:
    z: 'yes'
    text: |
      ---
      kind: Deployment
`
)

func run(input io.Reader, args ...string) (stdout, stderr string, err error) {
	var out, diagnostics bytes.Buffer
	cmd := Command()
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetIn(input)
	cmd.SetOut(&out)
	cmd.SetErr(&diagnostics)
	cmd.SetArgs(append([]string{}, args...))
	err = cmd.Execute()
	return out.String(), diagnostics.String(), err
}

func pipe(t *testing.T, input string, args ...string) string {
	t.Helper()
	output, _, err := run(strings.NewReader(input), args...)
	require.NoError(t, err)
	return output
}

func asJSON(t *testing.T, text string) string {
	t.Helper()
	encoded, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	return string(encoded)
}

func TestAnInjectedDocumentKeepsItsCommentsAndUnknownFields(t *testing.T) {
	output := pipe(t, router)

	for _, kept := range []string{"# the front door", "# pinned by hand", `image: "bundle:1"`, "fieldFromTheFuture: 12345678901234567", `["--routerPort", "8887"]`} {
		assert.Contains(t, output, kept)
	}
	assert.NotContains(t, output, "status:")
}

func TestEverythingElseComesOutAsItWentIn(t *testing.T) {
	plain := pipe(t, router)
	for name, around := range map[string][2]string{
		"many documents":   {bystander + "---\n", "---\n" + bystander},
		"empty documents":  {"---\n---\n# Source: a.yaml\n\n--- # note\n", "---\n\n---\nnull\n---"},
		"end markers":      {bystander + "...\n---\n", "...\n"},
		"byte-order mark":  {"\ufeff", ""},
		"joined files":     {"\ufeff" + bystander + "\ufeff---\n", ""},
		"no final newline": {"", "---\nkind: Secret"},
		"on the marker":    {"--- {kind: Secret}\n---\n", ""},
		"a look-alike":     {strings.Replace(router, "fission-router", "shop", 1) + "---\n", ""},
	} {
		t.Run(name, func(t *testing.T) {
			want := strings.TrimPrefix(around[0], "\ufeff") + plain + around[1] // Decoding drops a leading mark.
			assert.Equal(t, want, pipe(t, around[0]+router+around[1]))
			assert.Equal(t, want, pipe(t, want), "a second pass")

			crlf := strings.NewReplacer("\n", "\r\n").Replace
			assert.Equal(t, crlf(want), pipe(t, crlf(around[0]+router+around[1])))
		})
	}
}

func TestOtherForms(t *testing.T) {
	stock, want := asJSON(t, router), asJSON(t, pipe(t, router))
	list := func(item string) string {
		return `{"kind": "List", "items": [{"kind": "Secret", "note": "a\u00e9"}, ` + item + `]}`
	}

	assert.JSONEq(t, want, pipe(t, stock))
	assert.JSONEq(t, want, pipe(t, strings.ReplaceAll(stock, "/", `\/`)))
	assert.JSONEq(t, list(want), pipe(t, list(stock)))
	assert.JSONEq(t, list(want), asJSON(t, pipe(t, "kind: List\nitems:\n- {kind: Secret, note: aé}\n- "+stock)))

	values := json.NewDecoder(strings.NewReader(pipe(t, stock+"\n"+stock)))
	for range 2 {
		var value json.RawMessage
		require.NoError(t, values.Decode(&value))
		assert.JSONEq(t, want, string(value))
	}

	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(router)
	require.NoError(t, err)
	assert.Equal(t, pipe(t, router), pipe(t, utf16))
}

func TestAnAnchorDoesNotCarryAChangeElsewhere(t *testing.T) {
	output := pipe(t, strings.Replace(router, "args: [", "args: &args [", 1)+"copy: *args\n")

	assert.Contains(t, asJSON(t, output), `"copy":["--routerPort","8888"]`)
	assert.Contains(t, asJSON(t, output), `"args":["--routerPort","8887"]`)
}

func TestBrokenInputNamesItsPlaceAndWritesNothing(t *testing.T) {
	for broken, want := range map[string]string{
		"kind: Secret\ndata:\n\tkey: x\n":                            "stdin: document 2, line 21: found character",
		"{\"kind\": \"Secret\",\n\"data\": [}\n":                     "document 2, line ",
		"Release fission has been upgraded\n":                        "document 2, line 19: this is not a Kubernetes object",
		"[1]":                                                        "document 2, line 19: this is not a Kubernetes object",
		strings.Replace(router, `"8888"`, "8888", 1):                 "document 2, line 25: in the pod labelled svc=router",
		strings.Replace(router, "- name: router", "- name: main", 1): `has no container "router"`,
		strings.Replace(router, "8888", "9000", 1):                   "does not run with --routerPort 8888",
		router + router:                                              "put --- on a line between documents",
		"a: &a [x, x, x, x, x, x, x, x, x]\nb: &b [*b, *a]":          "document 2, line 19",
	} {
		stdout, _, err := run(strings.NewReader(router + "---\n" + broken))

		assert.ErrorContains(t, err, want)
		assert.Empty(t, stdout)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestEndlessInputIsRefused(t *testing.T) {
	_, _, err := run(endless{})
	require.ErrorContains(t, err, "over 32 MiB")
}

func TestInputWithoutFissionGetsAWarning(t *testing.T) {
	stdout, stderr, err := run(strings.NewReader(bystander))

	require.NoError(t, err)
	assert.Equal(t, bystander, stdout)
	assert.Contains(t, stderr, "none of Fission's workloads")
}

func TestFilesAndFlags(t *testing.T) {
	write := func(text string) string {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	config := write(`{"image": "from-config", "settings": {"workers": 3}}`)

	assert.Contains(t, pipe(t, "", "--config", config, write(router)), "image: from-config")
	output := pipe(t, router, "--config", config, "--image", "from-flag", "-")
	assert.Contains(t, output, "image: from-flag")
	assert.Contains(t, output, `"workers":3`)

	_, _, err := run(strings.NewReader(router), "--config", write(""))
	require.ErrorContains(t, err, "is empty")
}
