package settings

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"nswatcher/internal/api/names"
	"nswatcher/internal/mirror"
)

// LastGoodAnnotation on the ConfigMap holds the last valid document, for a pod that starts while the current one is bad.
const LastGoodAnnotation = names.AnnotationPrefix + "last-good-settings"

// Read parses the chart's ConfigMap.
func Read(configMap *corev1.ConfigMap) (Settings, error) {
	return parseStored(configMap.Data[ConfigMapKey])
}

// parseStored rejects a document with no keys, for which Parse would return the defaults.
func parseStored(document string) (Settings, error) {
	var keys map[string]json.RawMessage
	if yaml.Unmarshal([]byte(document), &keys) == nil && len(keys) == 0 {
		return Settings{}, fmt.Errorf("the key %s is missing or empty", ConfigMapKey)
	}
	return Parse([]byte(document))
}

// ErrNoConfigMap means that the ConfigMap has been deleted.
var ErrNoConfigMap = errors.New("it does not exist")

// Watch updates the settings from the chart's ConfigMap. An invalid ConfigMap is ignored.
func (l *Live) Watch(client kubernetes.Interface, namespace string) *mirror.Mirror[*corev1.ConfigMap] {
	source := mirror.Select(client.CoreV1().RESTClient(), "configmaps", namespace, "", "metadata.name="+names.Product)
	configMaps := mirror.New(source, &corev1.ConfigMap{}, nil)
	configMaps.OnChange(l.observe)
	l.source = configMaps
	return configMaps
}

// HasSynced reports whether the watch has read the ConfigMap, or found it missing.
func (l *Live) HasSynced() bool { return l.source.HasSynced() }

func (l *Live) observe(_, configMap *corev1.ConfigMap) {
	err := ErrNoConfigMap
	if configMap != nil {
		err = l.load(configMap.Data[ConfigMapKey])
	}
	if err == nil {
		return
	}
	slog.Warn("the ConfigMap of settings is not valid, so the last good settings stay in force", "error", err)
	// Use the annotation only at startup. Settings that this process has already read are at least as new.
	if configMap != nil && !l.Loaded() {
		if err := l.load(configMap.Annotations[LastGoodAnnotation]); err != nil {
			slog.Warn("the ConfigMap has no usable copy of the last good settings", "error", err)
		}
	}
}

func (l *Live) load(document string) error {
	s, err := parseStored(document)
	if err != nil {
		return err
	}
	if l.Set(s) {
		slog.Info("new settings are in force")
	}
	l.document.Store(&document)
	l.changed.Broadcast()
	return nil
}

// Document is the last good document that came from the ConfigMap, or empty if none has.
func (l *Live) Document() string { return ptr.Deref(l.document.Load(), "") }

// Loaded reports whether good settings have come from the ConfigMap.
func (l *Live) Loaded() bool { return l.Document() != "" }

// AwaitLoaded waits until Loaded is true. It returns false if ctx ends first.
func (l *Live) AwaitLoaded(ctx context.Context) bool { return l.changed.Await(ctx, l.Loaded) }

// ServeHTTP answers with the SHA-256 of the Document, which shows whether a change has arrived and reveals no setting.
func (l *Live) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if !l.Loaded() {
		http.Error(w, "no good settings have been read from the ConfigMap "+names.Product, http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintf(w, "%x\n", sha256.Sum256([]byte(l.Document())))
}
