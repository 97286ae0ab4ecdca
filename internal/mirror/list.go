package mirror

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// ReadList sends a list request and calls item to decode each item in turn.
// client-go would hold the whole reply in memory, and an API server ignores the page size for a cached list.
func ReadList(ctx context.Context, request *rest.Request, item func(*json.Decoder) error) (metav1.ListMeta, error) {
	body, err := request.SetHeader("Accept", runtime.ContentTypeJSON).Stream(ctx)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer body.Close()
	return DecodeList(body, item)
}

// DecodeList is ReadList for a reply's body.
func DecodeList(body io.Reader, item func(*json.Decoder) error) (meta metav1.ListMeta, _ error) {
	decoder := json.NewDecoder(body)
	err := forEachMember(decoder, func() error {
		key, err := decoder.Token()
		switch {
		case err != nil:
		case key == "metadata":
			err = decoder.Decode(&meta)
		case key == "items":
			err = forEachMember(decoder, func() error { return item(decoder) })
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
		return err
	})
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return meta, fmt.Errorf("reading a list: %w", err)
	}
	return meta, nil
}

// forEachMember calls next for each member of a JSON object or array. A null has none.
func forEachMember(decoder *json.Decoder, next func() error) error {
	opening, err := decoder.Token()
	if _, opens := opening.(json.Delim); err != nil || !opens {
		return err
	}
	for decoder.More() {
		if err := next(); err != nil {
			return err
		}
	}
	_, err = decoder.Token()
	return err
}

// listTrimmed trims each item as it is decoded, so only one full object is in memory at a time.
func listTrimmed[T Object](ctx context.Context, request *rest.Request, example T, trim func(T)) (runtime.Object, error) {
	list := &metainternalversion.List{}
	var err error
	list.ListMeta, err = ReadList(ctx, request, func(decoder *json.Decoder) error {
		object, _ := example.DeepCopyObject().(T)
		if err := decoder.Decode(object); err != nil {
			return err
		}
		trim(object)
		list.Items = append(list.Items, object)
		return nil
	})
	return list, err
}
