package hub

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	lt "github.com/lullgraph/lull/internal/lulltest"
)

func TestOnlyAWholeDownloadIsCached(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/owner/model/resolve/main/n.json" {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Length", "2")
		_, _ = w.Write([]byte("42")[:min(requests.Add(1), 2)])
	}))
	defer server.Close()
	t.Setenv("HF_ENDPOINT", server.URL)
	for _, name := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(name, t.TempDir())
	}
	for _, c := range [][2]string{{"owner/model", "EOF"}, {"owner/other", "404"}, {"../../nowhere", "neither"}} {
		_, err := JSON[int](t.Context(), c[0], "n.json")
		lt.WantError(t, err, nil, c[0], c[1])
	}
	for range 2 {
		if n, err := JSON[int](t.Context(), "owner/model", "n.json"); n != 42 || err != nil || requests.Load() != 2 {
			t.Fatalf("it gave %d after %d requests: %v", n, requests.Load(), err)
		}
	}
}
