package provisioner

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
)

// One object is written by us and by others. Our responses and the watch's events arrive late, in any mix.
func TestLedgerEndsWithTheTruth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		book := &ledger{name: "it", entries: map[string]entry{}, changed: func(string) {},
			judge: func(o metav1.Object) Standing { return Standing(o.GetGeneration()) }}
		var (
			truth     Standing
			version   int
			events    []*metav1.ObjectMeta
			responses []*metav1.ObjectMeta
		)
		write := func(standing Standing) *metav1.ObjectMeta {
			truth, version = standing, version+1
			object := &metav1.ObjectMeta{Namespace: "a", Name: "it", ResourceVersion: strconv.Itoa(version), Generation: int64(standing)}
			events = append(events, object)
			return object
		}
		watchOne := func() {
			if len(events) == 0 {
				return
			}
			hear := book.Update
			if Standing(events[0].Generation) == Absent {
				hear = book.Delete
			}
			require.NoError(t, hear(events[0]))
			events = events[1:]
		}
		respond := func() {
			for _, response := range responses {
				book.saw(response)
				if response.ResourceVersion == strconv.Itoa(version) {
					require.Equal(t, Sound, book.get("a").standing, "our own latest write is believed at once")
				}
			}
			responses = nil
		}
		t.Repeat(map[string]func(*rapid.T){
			"we write":     func(*rapid.T) { responses = append(responses, write(Sound)) },
			"others write": func(t *rapid.T) { write(rapid.SampledFrom([]Standing{Absent, Drifted, Borrowed}).Draw(t, "standing")) },
			"watch":        func(*rapid.T) { watchOne() },
			"response":     func(*rapid.T) { respond() },
		})
		for len(events) > 0 {
			watchOne()
		}
		respond()
		require.Equal(t, truth, book.get("a").standing)
	})
}

func TestLedgerTellsOfWhatARelistReveals(t *testing.T) {
	var changed []string
	book := &ledger{name: "it", entries: map[string]entry{}, changed: func(namespace string) { changed = append(changed, namespace) },
		judge: func(o metav1.Object) Standing { return Standing(o.GetGeneration()) }}
	in := func(namespace string, standing Standing) *metav1.ObjectMeta {
		return &metav1.ObjectMeta{Namespace: namespace, Name: "it", Generation: int64(standing)}
	}
	require.NoError(t, book.Replace([]any{in("kept", Sound), in("edited", Sound), in("deleted", Sound)}, "1"))
	require.Empty(t, changed)
	require.NoError(t, book.Replace([]any{in("kept", Sound), in("edited", Drifted), in("taken", Conflicting)}, "2"))
	require.ElementsMatch(t, []string{"edited", "deleted", "taken"}, changed)
}
