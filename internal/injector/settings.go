package injector

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/injection"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/queue"
)

// settingsValid is a vector so that the sidecars, which never set it, do not export a 0.
var settingsValid = promauto.NewGaugeVec(prometheus.GaugeOpts{
	Name: "nswatcher_settings_valid",
	Help: "1 while the ConfigMap of settings is valid, and 0 while the last good settings stand in for it.",
}, nil)

// currentConfig is the Config for a new pod. Settings that need new pods come from this replica's own, the rest from the ConfigMap.
func (i *injector) currentConfig() injection.Config {
	config := i.config
	config.Settings = *i.live.Get()
	return config
}

// keepSettings watches the ConfigMap. It copies valid settings to an annotation on it, and warns about invalid ones.
func (i *injector) keepSettings(ctx context.Context, reporter report.Reporter) {
	i.live.Follow(func(now settings.Settings) { report.SetLogLevel(now.LogLevel) })
	configMaps := i.live.Watch(i.client, i.namespace)
	job := queue.NewJob("settings")
	warnings := &report.Warnings{Reporter: reporter, Remind: func(_ string, after time.Duration) { job.WakeAfter(after) }}
	wakeOn(ctx, job, configMaps)
	if !mirror.AwaitSync(ctx, configMaps) {
		return
	}
	job.Run(ctx, time.Hour, func(ctx context.Context) error {
		configMap, _ := configMaps.Get(i.namespace, names.Product)
		return i.reviewSettings(ctx, warnings, configMap)
	})
}

// reviewSettings takes nil for a ConfigMap that does not exist.
func (i *injector) reviewSettings(ctx context.Context, warnings *report.Warnings, configMap *corev1.ConfigMap) error {
	about := &corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: i.namespace, Name: names.Product}
	refuse := func(invalid error) {
		settingsValid.WithLabelValues().Set(0)
		warnings.Set(ctx, names.Product, report.Warning{About: *about, Reason: reasons.SettingsRefused, Message: fmt.Sprintf(
			"The ConfigMap is refused, and the last good settings stay in force: %v. Restore it with helm upgrade, which needs --force-conflicts on Helm 4.", invalid)})
	}
	if configMap == nil {
		refuse(settings.ErrNoConfigMap)
		return nil
	}
	about.UID = configMap.UID
	switch _, invalid := settings.Read(configMap); {
	case invalid == nil:
		settingsValid.WithLabelValues().Set(1)
		warnings.Set(ctx, names.Product)
		return i.keepLastGood(ctx, configMap, configMap.Data[settings.ConfigMapKey])
	case i.isForAnotherImage(configMap):
		return nil
	default:
		refuse(invalid)
		// Replacing the whole ConfigMap also removes the annotation, so restore it from memory.
		return i.keepLastGood(ctx, configMap, cmp.Or(configMap.Annotations[settings.LastGoodAnnotation], i.live.Document()))
	}
}

// isForAnotherImage is true during an upgrade, when the settings may have keys that only the new version knows.
func (i *injector) isForAnotherImage(configMap *corev1.ConfigMap) bool {
	var stored struct {
		Image string `json:"image"`
	}
	return json.Unmarshal([]byte(configMap.Data[injection.ConfigMapKey]), &stored) == nil && stored.Image != i.config.Image
}

func (i *injector) keepLastGood(ctx context.Context, configMap *corev1.ConfigMap, document string) error {
	if configMap.Annotations[settings.LastGoodAnnotation] == document {
		return nil
	}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: configMap.ResourceVersion, Annotations: map[string]string{settings.LastGoodAnnotation: document},
	}})
	if err != nil {
		return err
	}
	_, err = i.client.CoreV1().ConfigMaps(i.namespace).Patch(ctx, names.Product, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: names.Product})
	return err
}
