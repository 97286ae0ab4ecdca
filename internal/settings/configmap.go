package settings

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/mirror"
	"nswatcher/internal/names"
)

// LastGoodAnnotation, on the ConfigMap, holds the last valid document, for a pod that starts while the current one is bad.
const LastGoodAnnotation = names.AnnotationPrefix + "last-good-settings"

// Read parses the chart's ConfigMap.
func Read(configMap *corev1.ConfigMap) (Settings, error) {
	return parseStored(configMap.Data[ConfigMapKey])
}

// ReadLastGood parses the last document that the injector found valid.
func ReadLastGood(configMap *corev1.ConfigMap) (Settings, error) {
	return parseStored(configMap.Annotations[LastGoodAnnotation])
}

// parseStored refuses an empty document, which Parse would take for the defaults.
func parseStored(document string) (Settings, error) {
	if strings.TrimSpace(document) == "" {
		return Settings{}, fmt.Errorf("the key %s is missing or empty", ConfigMapKey)
	}
	return Parse([]byte(document))
}

// ErrNoConfigMap is the fault of a ConfigMap that has been deleted.
var ErrNoConfigMap = errors.New("it does not exist")

// Watch keeps the settings in step with the chart's ConfigMap. A bad one changes nothing.
func (l *Live) Watch(client kubernetes.Interface, namespace string) *mirror.Mirror[*corev1.ConfigMap] {
	source := mirror.Select(client.CoreV1().RESTClient(), "configmaps", namespace, "", "metadata.name="+names.Product)
	configMaps := mirror.New(source, &corev1.ConfigMap{}, nil)
	configMaps.OnChange(l.observe)
	return configMaps
}

func (l *Live) observe(before, after *corev1.ConfigMap) {
	s, err := Settings{}, ErrNoConfigMap
	if after != nil {
		s, err = Read(after)
	}
	if err != nil {
		slog.Warn("the ConfigMap of settings is not valid, so the last good settings stay in force", "error", err)
		if before != nil {
			return
		}
		if s, err = ReadLastGood(after); err != nil {
			return
		}
	}
	if l.Set(s) {
		slog.Info("new settings are in force")
	}
	l.loaded.Store(true)
}

// Loaded reports whether good settings have come from the ConfigMap.
func (l *Live) Loaded() bool { return l.loaded.Load() }

// Digest names the settings without revealing them. It leaves out those that shape a pod.
func (s Settings) Digest() string {
	live := s.WithShapeOf(Default())
	live.Isolate.Archives = nil
	return digestOf(live.encode())
}

// ServeHTTP answers with the Digest of the settings in force.
func (l *Live) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintln(w, l.Get().Digest())
}

// Equal compares by meaning, so that 1Gi equals 1024Mi.
func (s Settings) Equal(other Settings) bool { return bytes.Equal(s.encode(), other.encode()) }

func (s Settings) encode() []byte {
	encoded, _ := json.Marshal(s) // Every field has a JSON form.
	return encoded
}

func digestOf(document []byte) string {
	sum := sha256.Sum256(document)
	return hex.EncodeToString(sum[:8])
}
