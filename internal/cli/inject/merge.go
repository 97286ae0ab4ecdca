package inject

import (
	"slices"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// merge applies the difference between before and after to the user's YAML node. Those two come from
// our Go types, so editing in place preserves comments, key order and fields that the types lack.
func merge(user, before, after *yaml.Node) {
	switch {
	case equal(before, after):
	case user.Kind == yaml.MappingNode && before.Kind == user.Kind && after.Kind == user.Kind:
		mergeMapping(user, before, after)
	case user.Kind == yaml.SequenceNode && before.Kind == user.Kind && after.Kind == user.Kind && len(user.Content) == len(before.Content):
		mergeSequence(user, before, after)
	default:
		user.Kind, user.Tag, user.Value, user.Style, user.Content = after.Kind, after.Tag, after.Value, after.Style, after.Content
	}
}

func mergeMapping(user, before, after *yaml.Node) {
	for pair := range slices.Chunk(before.Content, 2) {
		if at := keyIndex(user, pair[0].Value); at >= 0 && keyIndex(after, pair[0].Value) < 0 {
			user.Content = slices.Delete(user.Content, at, at+2)
		}
	}
	for pair := range slices.Chunk(after.Content, 2) {
		was, has := valueOf(before, pair[0].Value), valueOf(user, pair[0].Value)
		switch {
		case has.Kind != 0:
			merge(has, was, pair[1])
		case !equal(was, pair[1]):
			user.Content = append(user.Content, pair...)
		}
	}
}

// mergeSequence matches items by name, or else by value. Lists of scalars, such as args, are matched by position.
func mergeSequence(user, before, after *yaml.Node) {
	if len(before.Content) == len(after.Content) && after.Content[0].Kind == yaml.ScalarNode {
		for i := range after.Content {
			merge(user.Content[i], before.Content[i], after.Content[i])
		}
		return
	}
	items, taken := slices.Clone(after.Content), make([]bool, len(before.Content))
	for i, item := range after.Content {
		name := valueOf(item, "name").Value
		for j, was := range before.Content {
			if !taken[j] && (name != "" && name == valueOf(was, "name").Value || equal(was, item)) {
				merge(user.Content[j], was, item)
				items[i], taken[j] = user.Content[j], true
				break
			}
		}
	}
	user.Content = items
}

func keyIndex(mapping *yaml.Node, key string) int {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// valueOf returns a zero node if the key is absent.
func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	if at := keyIndex(mapping, key); at >= 0 {
		return mapping.Content[at+1]
	}
	return &yaml.Node{}
}

func equal(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && a.Tag == b.Tag && a.Value == b.Value && slices.EqualFunc(a.Content, b.Content, equal)
}
