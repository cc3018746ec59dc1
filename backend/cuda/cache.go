package cuda

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2/maybe"
)

// diskCache is a folder of compiled kernels, or "" for none. A file is named by
// the SHA-256 of its key, and holds that of its image and then the image.
//
// It only saves time, so whatever goes wrong with it is a miss.
type diskCache string

const (
	cacheSuffix = ".kernel"
	// Past maxCacheBytes, the entries that were used least recently go. A process
	// looks at its first write, and then after every trimEvery.
	maxCacheBytes = 256 << 20
	trimEvery     = 512
)

var cacheWrites atomic.Int64

func newDiskCache() diskCache {
	switch folder := os.Getenv("LULL_CACHE"); folder {
	case "off":
		return ""
	case "":
		if home, err := os.UserCacheDir(); err == nil {
			return diskCache(filepath.Join(home, "lull"))
		}
		return ""
	default:
		return diskCache(folder)
	}
}

func (c diskCache) path(key string) string {
	return filepath.Join(string(c), fmt.Sprintf("%x%s", sha256.Sum256([]byte(key)), cacheSuffix))
}

// get returns nil for an entry that is absent or damaged.
func (c diskCache) get(key string) []byte {
	if c == "" {
		return nil
	}
	data, err := os.ReadFile(c.path(key))
	if err != nil || len(data) <= sha256.Size {
		return nil
	}
	if sum := sha256.Sum256(data[sha256.Size:]); !bytes.HasPrefix(data, sum[:]) {
		return nil
	}
	_ = os.Chtimes(c.path(key), time.Time{}, time.Now())
	return data[sha256.Size:]
}

func (c diskCache) put(key string, image []byte) {
	if c == "" || os.MkdirAll(string(c), 0o755) != nil {
		return
	}
	if cacheWrites.Add(1)%trimEvery == 1 {
		c.trim(maxCacheBytes)
	}
	sum := sha256.Sum256(image)
	_ = maybe.WriteFile(c.path(key), slices.Concat(sum[:], image), 0o644)
}

// trim removes only what put has written, since the folder may be shared.
func (c diskCache) trim(room int64) {
	entries, _ := os.ReadDir(string(c))
	var files []fs.FileInfo
	for _, e := range entries {
		if info, err := e.Info(); err == nil && filepath.Ext(e.Name()) == cacheSuffix && len(e.Name()) == 2*sha256.Size+len(cacheSuffix) {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, f := range files {
		if room -= f.Size(); room < 0 {
			_ = os.Remove(filepath.Join(string(c), f.Name()))
		}
	}
}
