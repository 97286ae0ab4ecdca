package pruner

import (
	"context"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	requestTimeout = 2 * time.Minute
	// maxListBytes holds about half a million archives.
	maxListBytes = 32 << 20
)

// storageService calls the Fission container's archive API.
type storageService struct {
	archives string
	// key is nil where Fission's components do not authenticate each other.
	key    []byte
	client *http.Client
}

// newStorageService signs its calls if there is a secret, as Fission requires from 1.23 on.
func newStorageService(address, secret string) (*storageService, error) {
	service := &storageService{
		archives: "http://" + address + "/v1/archive",
		client:   &http.Client{Timeout: requestTimeout, Transport: &http.Transport{DisableKeepAlives: true}},
	}
	if secret == "" {
		return service, nil
	}
	key, err := hkdf.Key(sha256.New, []byte(secret), nil, "fission-internal-v1:storagesvc", sha256.Size)
	if err != nil {
		return nil, fmt.Errorf("deriving the storage service's key: %w", err)
	}
	service.key = key
	return service, nil
}

// List returns the id of everything in the store.
func (s *storageService) List(ctx context.Context) ([]string, error) {
	body, err := s.call(ctx, http.MethodGet, s.archives)
	if err != nil {
		return nil, fmt.Errorf("listing archives: %w", err)
	}
	// Fission answers a failed listing with 200 and no body, which fails here.
	var ids []string
	if err := json.Unmarshal(body, &ids); err != nil {
		return nil, fmt.Errorf("listing archives: the storage service returned an incomplete list, see its log: %w", err)
	}
	return ids, nil
}

// Delete removes one archive.
func (s *storageService) Delete(ctx context.Context, id string) error {
	if _, err := s.call(ctx, http.MethodDelete, s.archives+"?"+url.Values{"id": {id}}.Encode()); err != nil {
		return fmt.Errorf("deleting archive %s: %w", id, err)
	}
	return nil
}

func (s *storageService) call(ctx context.Context, method, target string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, target, nil)
	if err != nil {
		return nil, err
	}
	if s.key != nil {
		sign(request, s.key, time.Now())
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxListBytes+1))
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("the storage service answered %s: %.200s", response.Status, strings.TrimSpace(string(body)))
	case len(body) > maxListBytes:
		return nil, fmt.Errorf("the answer is over the limit of %d MiB", maxListBytes>>20)
	}
	return body, nil
}

// sign adds an HMAC of the method, the path and query, the empty body and the current minute.
func sign(request *http.Request, key []byte, now time.Time) {
	mac := hmac.New(sha256.New, key)
	mac.Write(fmt.Appendf(nil, "%s\n%s\n%x\n%d", request.Method, request.URL.RequestURI(), sha256.Sum256(nil), now.Truncate(time.Minute).Unix()))
	request.Header.Set("X-Fission-Auth-Timestamp", strconv.FormatInt(now.Unix(), 10))
	request.Header.Set("X-Fission-Auth-Signature", hex.EncodeToString(mac.Sum(nil)))
}
