package inject

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/kustomize/kyaml/yaml"
	kubeyaml "sigs.k8s.io/yaml"

	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
)

// rewrite injects one document. It returns the same bytes unless a pod in it changes.
func (c rewriter) rewrite(body []byte) ([]byte, int, error) {
	root, err := parse(body)
	if err != nil {
		return nil, 0, err
	}
	workloads, changed := 0, false
	for _, template := range podTemplates(root) {
		found, edited, err := c.injectTemplate(template)
		if err != nil {
			line := template.YNode().Line
			if json.Valid(body) {
				// JSON is converted to YAML before parsing, so the line numbers do not match the input.
				line = 1
			}
			return nil, 0, fmt.Errorf("line %d: in the pod labelled %s=%s: %w", line, fission.SvcLabel, svcOf(template), err)
		}
		if found {
			workloads++
		}
		changed = changed || edited
	}
	if !changed {
		return body, workloads, nil
	}
	rewritten, err := encodeLike(body, root)
	return rewritten, workloads, err
}

func parse(body []byte) (*yaml.RNode, error) {
	if json.Valid(body) {
		// YAML parsers lack some of JSON's escapes.
		return fromJSON(body)
	}
	// This rejects what kubectl would, and aliases that expand without bound.
	if _, err := kubeyaml.YAMLToJSON(body); err != nil {
		return nil, err
	}
	var node yaml.Node
	// The parser reads CRLF after a comment as two line ends.
	decoder := yaml.NewDecoder(bytes.NewReader(bytes.ReplaceAll(body, []byte("\r\n"), []byte("\n"))))
	if err := decoder.Decode(&node); err != nil {
		return nil, err
	}
	if err := decoder.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return nil, errors.Join(err, errors.New("unexpected content after the object: put --- on a line between documents"))
	}
	root := yaml.NewRNode(&node)
	if !root.IsTaggedNull() && root.YNode().Kind != yaml.MappingNode {
		return nil, errNoObject
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(root.Content(), 2) {
		key := pair[0]
		if seen[key.Value] {
			return nil, fmt.Errorf("line %d: %q is given twice: put --- on a line between documents", key.Line, key.Value)
		}
		seen[key.Value] = true
	}
	return root, root.DeAnchor()
}

var errNoObject = errors.New("this is not a Kubernetes object: pass manifests, as helm template or kubectl get -o yaml prints them")

func fromPod(pod *corev1.Pod) (*yaml.RNode, error) {
	encoded, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	return fromJSON(encoded)
}

func fromJSON(encoded []byte) (*yaml.RNode, error) {
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	if decoder.Decode(&fields) != nil {
		return nil, errNoObject
	}
	plain, err := kubeyaml.Marshal(fields)
	if err != nil {
		return nil, err
	}
	return yaml.Parse(string(plain))
}

// podTemplates finds each node that has a pod's metadata and spec, and the label of a component.
func podTemplates(object *yaml.RNode) []*yaml.RNode {
	template := object
	switch kind := yaml.GetValue(child(object, "kind")); {
	case strings.HasSuffix(kind, "List"):
		var templates []*yaml.RNode
		for _, item := range child(object, "items").Content() {
			templates = append(templates, podTemplates(yaml.NewRNode(item))...)
		}
		return templates
	case kind == "Deployment" || kind == "DaemonSet":
		template = child(object, "spec", "template")
	case kind != "Pod":
		return nil
	}
	if _, known := fission.ComponentLabelled(map[string]string{fission.SvcLabel: svcOf(template)}); !known {
		return nil
	}
	return []*yaml.RNode{template}
}

func svcOf(template *yaml.RNode) string {
	return yaml.GetValue(child(template, "metadata", "labels", fission.SvcLabel))
}

// child returns nil if the path does not exist.
func child(node *yaml.RNode, path ...string) *yaml.RNode {
	for _, key := range path {
		if node.IsNil() || node.YNode().Kind != yaml.MappingNode || node.Field(key) == nil {
			return nil
		}
		node = node.Field(key).Value
	}
	return node
}

func (c rewriter) injectTemplate(node *yaml.RNode) (found, changed bool, err error) {
	text, err := node.String()
	if err != nil {
		return false, false, err
	}
	encoded, err := kubeyaml.YAMLToJSONStrict([]byte(text))
	if err != nil {
		return false, false, err
	}
	var template corev1.PodTemplateSpec
	if err := json.Unmarshal(encoded, &template); err != nil {
		return false, false, err
	}
	pod := injection.PodOf(&template)
	injected, err := c.Inject(pod)
	if err != nil {
		return false, false, err
	}
	if equality.Semantic.DeepEqual(pod, injected) {
		return c.StateOf(pod) != injection.Foreign, false, nil
	}
	before, err := fromPod(pod)
	if err != nil {
		return false, false, err
	}
	after, err := fromPod(injected)
	if err != nil {
		return false, false, err
	}
	merge(node.YNode(), before.YNode(), after.YNode())
	return true, true, nil
}

// encodeLike writes the object in the format, and with the line ends, of the text that it came from.
func encodeLike(original []byte, root *yaml.RNode) ([]byte, error) {
	var encoded bytes.Buffer
	if json.Valid(original) {
		compact, err := root.MarshalJSON()
		if err != nil {
			return nil, err
		}
		if err := json.Indent(&encoded, bytes.TrimSpace(compact), "", "  "); err != nil {
			return nil, err
		}
		encoded.WriteByte('\n')
	} else {
		style := yaml.SequenceIndentStyle(yaml.DeriveSeqIndentStyle(string(original)))
		encoder := yaml.NewEncoderWithOptions(&encoded, &yaml.EncoderOptions{SeqIndent: style})
		if err := errors.Join(encoder.Encode(root.Document()), encoder.Close()); err != nil {
			return nil, err
		}
	}
	if bytes.Contains(original, []byte("\r\n")) {
		return bytes.ReplaceAll(encoded.Bytes(), []byte("\n"), []byte("\r\n")), nil
	}
	return encoded.Bytes(), nil
}
