package provisioner

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
)

// One object is written by us and by others. Our responses and the watch's events arrive late, in any mix.
func TestCacheConvergesOnTheLatestState(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		store := &objectCache{name: "it", entries: map[string]entry{}, changed: func(string) {},
			classify: func(o metav1.Object) ObjectState { return ObjectState(o.GetGeneration()) }}
		var (
			truth     ObjectState
			version   int
			events    []*metav1.ObjectMeta
			responses []*metav1.ObjectMeta
		)
		write := func(state ObjectState) *metav1.ObjectMeta {
			truth, version = state, version+1
			object := &metav1.ObjectMeta{Namespace: "a", Name: "it", ResourceVersion: strconv.Itoa(version), Generation: int64(state)}
			events = append(events, object)
			return object
		}
		watchOne := func() {
			if len(events) == 0 {
				return
			}
			handleEvent := store.Update
			if ObjectState(events[0].Generation) == Absent {
				handleEvent = store.Delete
			}
			require.NoError(t, handleEvent(events[0]))
			events = events[1:]
		}
		respond := func() {
			for _, response := range responses {
				store.observe(response)
				if response.ResourceVersion == strconv.Itoa(version) {
					require.Equal(t, Sound, store.get("a").state, "our own latest write is believed at once")
				}
			}
			responses = nil
		}
		t.Repeat(map[string]func(*rapid.T){
			"we write": func(*rapid.T) { responses = append(responses, write(Sound)) },
			"others write": func(t *rapid.T) {
				write(rapid.SampledFrom([]ObjectState{Absent, Drifted, Borrowed}).Draw(t, "standing"))
			},
			"watch":    func(*rapid.T) { watchOne() },
			"response": func(*rapid.T) { respond() },
		})
		for len(events) > 0 {
			watchOne()
		}
		respond()
		require.Equal(t, truth, store.get("a").state)
	})
}

func TestCacheReportsChangesFoundByARelist(t *testing.T) {
	var changed []string
	store := &objectCache{name: "it", entries: map[string]entry{}, changed: func(namespace string) { changed = append(changed, namespace) },
		classify: func(o metav1.Object) ObjectState { return ObjectState(o.GetGeneration()) }}
	in := func(namespace string, state ObjectState) *metav1.ObjectMeta {
		return &metav1.ObjectMeta{Namespace: namespace, Name: "it", Generation: int64(state)}
	}
	require.NoError(t, store.Replace([]any{in("kept", Sound), in("edited", Sound), in("deleted", Sound)}, "1"))
	require.Empty(t, changed)
	require.NoError(t, store.Replace([]any{in("kept", Sound), in("edited", Drifted), in("taken", Conflicting)}, "2"))
	require.ElementsMatch(t, []string{"edited", "deleted", "taken"}, changed)
}
