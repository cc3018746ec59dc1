// Package hub finds a model's files: in a folder, or in a cache of downloads from
// Hugging Face.
package hub

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"

	"github.com/natefinch/atomic"
	"github.com/schollz/progressbar/v3"
)

var validName = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)

// File returns the path of a file of a model, which is a folder or a name such as
// "openai-community/gpt2". A name's files are downloaded once, from $HF_ENDPOINT if that
// is set, into the folder lull/models of the user's cache.
func File(ctx context.Context, model, file string) (string, error) {
	if stat, err := os.Stat(model); err == nil && stat.IsDir() {
		return filepath.Join(model, file), nil
	} else if !validName.MatchString(model) {
		return "", fmt.Errorf("%q is neither a folder nor a name of the form owner/model", model)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, "lull", "models", model, file)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	url := cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co") + "/" + model + "/resolve/main/" + file
	if err := download(ctx, url, path); err != nil {
		return "", fmt.Errorf("%s is no folder, and downloading its %s failed: %w", model, file, err)
	}
	return path, nil
}

func download(ctx context.Context, url, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close() //nolint:errcheck // it was only read
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s gave %s", url, response.Status)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return atomic.WriteFile(path, io.TeeReader(response.Body, progressbar.DefaultBytes(response.ContentLength, filepath.Base(path))))
}

// JSON decodes a file of a model.
func JSON[T any](ctx context.Context, model, file string) (value T, err error) {
	path, err := File(ctx, model, file)
	if err != nil {
		return value, err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\xef\xbb\xbf")), &value); err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}
